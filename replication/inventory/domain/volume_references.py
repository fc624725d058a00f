"""The syntax of one volume name: short forms, resource names, Terraform import ids and console URLs."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs, unquote

_RESOURCE_NAME = re.compile(
    r"(?:(?:https?:)?//[^/]+/(?:v\w+/)?|/)?"
    r"projects/([^/]+)/locations/([^/]+)/volumes/([^/]+)(?:/replications/[\w-]+)?/?"
)
_SHORT_NAME = re.compile(r"/?[\w.:-]+(?:/[\w-]+){0,3}/?")
_CONSOLE_PREFIX = "https://console.cloud.google.com/netapp/volumes/"
_CONSOLE_PATH = re.compile(r"(?:^|/)([a-z]+-[a-z]+\d+(?:-[a-z])?)/(?:volumes/)?([\w-]+)(?:[/;]|$)")


@dataclass(frozen=True, slots=True)
class VolumePattern:
    """An empty `project` or `location` matches any."""

    project: str
    location: str
    id: str

    def __str__(self) -> str:
        return f"{self.project}/{self.location or '*'}/{self.id}".removeprefix("/").removeprefix("*/")


@dataclass(frozen=True, slots=True)
class VolumeReference:
    """One name from the input. It has no `patterns` if its syntax is invalid."""

    text: str
    patterns: tuple[VolumePattern, ...]
    may_be_volume_id: bool = True
    may_be_replication_id: bool = False


def parse_volume_reference(text: str) -> VolumeReference:
    """Parse `V`, `L/V`, `P/L/V`, `L/V/R`, `P/L/V/R` or a resource name, ignoring case and spaces around slashes."""
    name = "/".join(part.strip() for part in text.lower().split("/"))
    if match := _RESOURCE_NAME.fullmatch(name):
        return VolumeReference(text, (VolumePattern(*match.groups()),))
    if not _SHORT_NAME.fullmatch(name):
        return VolumeReference(text, ())
    match name.strip("/").split("/"):
        case [volume_id]:
            return VolumeReference(text, (VolumePattern("", "", volume_id),), may_be_replication_id=True)
        case [location, volume_id]:
            return VolumeReference(text, (VolumePattern("", location, volume_id),))
        case [first, second, third]:
            return VolumeReference(text, (VolumePattern(first, second, third), VolumePattern("", first, second)))
        case parts:
            return VolumeReference(text, (VolumePattern(*parts[:3]),))


def parse_volume_reference_or_url(text: str) -> VolumeReference:
    """Parse a name, or the console URL of a volume.

    Google does not document that URL, so any path with a location followed by an id is accepted.
    """
    if not text.lower().startswith(_CONSOLE_PREFIX):
        return parse_volume_reference(text)
    path, _, query = text.lower().removeprefix(_CONSOLE_PREFIX).partition("#")[0].partition("?")
    if not (match := _CONSOLE_PATH.search(unquote(path))):
        return VolumeReference(text, ())
    path_project = re.search(r"(?:^|/)projects/([^/]+)", unquote(path))
    project = path_project[1] if path_project else parse_qs(query).get("project", [""])[0]
    pattern = VolumePattern(project, *match.groups())
    return VolumeReference(str(pattern), (pattern,))
