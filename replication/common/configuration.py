"""Configuration that both the settings module and the commands that start without Django read."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_data_path

GOOGLE_ISSUER = "https://accounts.google.com"


@dataclass(frozen=True)
class OidcProvider:
    """The OpenID Connect provider for single sign-on."""

    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    name: str
    domains: tuple[str, ...] = ()

    @property
    def is_google(self) -> bool:
        return self.issuer == GOOGLE_ISSUER


def get_environment_variable(name: str) -> str:
    """Return the value of `name` without surrounding white space, or an empty string if it is unset."""
    return os.environ.get(name, "").strip()


def get_data_directory() -> Path:
    return Path(get_environment_variable("MIRRORDECK_DATA_DIR") or user_data_path("mirrordeck")).expanduser().resolve()
