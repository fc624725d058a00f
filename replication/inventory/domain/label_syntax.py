"""Parsing labels from user input: `key=value`, gcloud's filters and flags, JSON, YAML and HCL."""

import re
from collections.abc import Mapping

from replication.common.errors import DomainError

_QUOTE_TRANSLATION = str.maketrans("", "", "\"'`‘’“”„")
_SEPARATOR_TRANSLATION = str.maketrans(dict.fromkeys(",;{}[]()&", " "))
# `--labels=`, `--filter=`, `labels:` or `labels =` before the labels themselves.
_PREFIX_PATTERN = re.compile(r"^(--(?:update-)?labels[= ]|--filter[= ]|labels ?[=:] ?(?=\S+ ?[=:]))")
_LABEL_PATTERN = re.compile(r"\w[\w-]*(=[\w-]*)?")
_UNSUPPORTED_OPERATOR_PATTERN = re.compile(r"(?<= )or(?= )|(?<!\S)not(?= )|\|+|!=?|~|(?<!\S)-(?=labels\.)")


def split_search_terms(text: str) -> list[str]:
    """Return the lower-case terms of `text`, without quotes, brackets or AND."""
    text = _PREFIX_PATTERN.sub("", _clean_text(text))
    terms = re.sub(r" ?(?:==?|(:)) ?", lambda match: match[1] or "=", text).split()
    return [term for term in terms if term != "and" or len(terms) == 1]


def normalize_label(term: str) -> str:
    """Return `key=value`, or `key` for any value, from a term such as `labels.key:value` or `labels.key:*`."""
    return re.sub(r"^(resource\.)?labels?\.", "", term).replace(":", "=").removesuffix("=*")


def parse_labels(text: str) -> tuple[str, ...]:
    """Return the distinct labels in `text`. Raise `DomainError` for an invalid label or operator."""
    _reject_operators(text)
    labels = tuple(dict.fromkeys(map(normalize_label, split_search_terms(text))))
    for label in labels:
        if not _LABEL_PATTERN.fullmatch(label):
            raise DomainError(
                f"“{label[:80]}” is not a label: a key and a value have only letters, digits, “-” and “_”, "
                "as in app=orders.",
                code="label_invalid",
            )
    return labels


def validate_search(text: str) -> None:
    """Raise `DomainError` if `text` combines labels with an operator other than AND, or has a wildcard in a label."""
    if "=" in text or ":" in text or "labels." in text:
        _reject_operators(text)
        if any("=" in label and "*" in label for label in map(normalize_label, split_search_terms(text))):
            raise DomainError(
                "A label cannot contain the wildcard “*”. Give its whole value, or only its key.", code="label_invalid"
            )


def _clean_text(text: str) -> str:
    return " ".join(text.lower().translate(_QUOTE_TRANSLATION).translate(_SEPARATOR_TRANSLATION).split())


def _reject_operators(text: str) -> None:
    if match := _UNSUPPORTED_OPERATOR_PATTERN.search(_PREFIX_PATTERN.sub("", _clean_text(text))):
        raise DomainError(
            f"The operator “{match[0].upper()}” is not supported: a replication must have all the labels given.",
            code="label_operator_unsupported",
        )


def format_label_text(labels: Mapping[str, str]) -> str:
    """Return `labels` as searchable text.

    Each has a space on both sides, so that a query can match a whole label. The text is lower case, because a
    case-insensitive query is slower.
    """
    return "".join(f" {key}={value} " for key, value in sorted(labels.items())).lower()
