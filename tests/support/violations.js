// What axe finds on the page: by every rule, or only by those that depend on colour.
async (onlyColour) => {
  // Contrast is most of axe's cost, so it is measured on two of each kind of text and not on every row of a table.
  const all = [document.body, ...document.body.querySelectorAll("*")];
  const kinds = new Map();
  for (const each of all) {
    const { color, backgroundColor, opacity, fontSize, fontWeight } = getComputedStyle(each);
    const own = [each.tagName, each.classList, color, backgroundColor, opacity, fontSize, fontWeight];
    kinds.set(each, `${kinds.get(each.parentElement)} ${own}`);
  }
  const hasText = (element) =>
    element.matches("input, select, textarea") ||
    [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim().length > 1);
  const texts = all.filter((each) => hasText(each) && each.checkVisibility());
  const samples = [...Map.groupBy(texts, (each) => kinds.get(each)).values()].flatMap((alike) => alike.slice(0, 2));

  const run = async (where, rules) => (await axe.run(where, { resultTypes: ["violations"], ...rules })).violations;
  const others = onlyColour ? { runOnly: ["link-in-text-block"] } : { rules: { "color-contrast": { enabled: false } } };
  return [...(await run(samples, { runOnly: ["color-contrast"] })), ...(await run(document, others))];
}
