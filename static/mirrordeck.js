"use strict";

// Updates `currentNode` in place to match `newNode`, which preserves focus, selection, scrolling, open details and input.
// Children are matched by index, so templates wrap conditional content in a <div> that is always present.
function patchNode(currentNode, newNode) {
  // A prompt's form has a `data-key`, so that its input is discarded when the prompt changes.
  if (currentNode.nodeName !== newNode.nodeName || currentNode.dataset?.key !== newNode.dataset?.key) {
    currentNode.replaceWith(newNode);
    return;
  }
  if (currentNode.nodeType !== Node.ELEMENT_NODE) {
    if (currentNode.nodeValue !== newNode.nodeValue) currentNode.nodeValue = newNode.nodeValue;
    return;
  }
  for (const name of new Set([...currentNode.getAttributeNames(), ...newNode.getAttributeNames()])) {
    if (name === "open") continue;
    const value = newNode.getAttribute(name);
    if (value === null) currentNode.removeAttribute(name);
    else if (currentNode.getAttribute(name) !== value) currentNode.setAttribute(name, value);
  }
  const currentChildren = [...currentNode.childNodes];
  const newChildren = [...newNode.childNodes];
  for (const [index, child] of newChildren.entries()) {
    if (currentChildren[index]) patchNode(currentChildren[index], child);
    else currentNode.append(child);
  }
  for (const child of currentChildren.slice(newChildren.length)) child.remove();
}

htmx.defineExtension("patch", {
  isInlineSwap: (style) => style === "patch",
  handleSwap(style, target, fragment) {
    if (style !== "patch") return false;
    if (fragment.firstElementChild) patchNode(target, fragment.firstElementChild);
    htmx.process(target);
    return [];
  },
});

// While any refresh fails, show the offline notice and stop displaying anything as healthy.
let lastUpdatedAt = new Date();
const failingSources = new Set();
document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const source = detail.elt.id || "status";
  if (detail.successful) failingSources.delete(source);
  else failingSources.add(source);
  if (!failingSources.size) lastUpdatedAt = new Date();
  document.getElementById("offline-since").textContent = `${lastUpdatedAt.toISOString().slice(11, 19)} UTC`;
  document.getElementById("offline").hidden = !failingSources.size;
  document.body.classList.toggle("offline", failingSources.size > 0);
});

document.addEventListener("submit", ({ submitter }) => {
  if (submitter?.dataset.busy) submitter.textContent = submitter.dataset.busy;
  if (submitter?.dataset.busy?.startsWith("Reading")) setTimeout(pollCheckProgress, 700, document.getElementById("checking"));
});

// The checks run inside the form's own request, so that they need no worker. This polls their progress.
async function pollCheckProgress(container) {
  if (!container) return;
  container.hidden = false;
  const response = await fetch(container.dataset.url);
  const { read: readCount, of: totalCount } = await response.json();
  const progressBar = container.firstElementChild;
  const label = container.lastElementChild;
  if (totalCount) {
    Object.assign(progressBar, { value: readCount, max: totalCount });
    label.textContent = `${readCount} of ${totalCount} pairs read`;
  }
  label.textContent ||= "Waiting for Google";
  setTimeout(pollCheckProgress, 500, container);
}

// Refills the form that a re-authentication interrupted. Its hidden fields identify its subject, so they must match.
function restoreForm({ action, fields }) {
  const wasPosted = ({ name, value }) => Boolean(fields[name]?.includes(value));
  const form = [...document.querySelectorAll("main form[method=post]")].find((candidate) => {
    const hiddenInputs = [...candidate.querySelectorAll("input[type=hidden]:not([name=csrfmiddlewaretoken])")];
    const buttons = [...candidate.querySelectorAll("button")];
    return (
      new URL(candidate.getAttribute("action") ?? "", location).pathname === action &&
      hiddenInputs.every(wasPosted) &&
      buttons.some((button) => !button.name || wasPosted(button))
    );
  });
  if (!form) return;
  for (const control of form.querySelectorAll("input:not([type=hidden]), select, textarea")) {
    if (control.matches("[type=checkbox], [type=radio]")) control.checked = wasPosted(control);
    else if (control.name in fields) control.value = fields[control.name][0];
  }
  form.closest("details")?.setAttribute("open", "");
}

const savedForm = document.getElementById("saved-form");
if (savedForm) restoreForm(JSON.parse(savedForm.textContent));

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submit-on-change] select")) target.form.requestSubmit();
});

document.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-print]")) print();
  if (!target.dataset?.copy) return;
  // Also select the text, because browsers offer the clipboard only over HTTPS and on loopback.
  getSelection().selectAllChildren(target.previousElementSibling);
  await navigator.clipboard?.writeText(target.dataset.copy);
  if (navigator.clipboard) target.textContent = "Copied";
});
