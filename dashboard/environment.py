"""Parsing settings from environment variables. An invalid value raises `SystemExit` with the variable's name."""

import re
import secrets
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from replication.common.configuration import GOOGLE_ISSUER, OidcProvider, get_environment_variable


def _read_list(name: str) -> list[str]:
    return re.findall(r"[^\s,;]+", get_environment_variable(name).lower())


def read_project_ids() -> list[str]:
    project_ids = [item.removeprefix("projects/") for item in _read_list("MIRRORDECK_PROJECTS")]
    for project_id in project_ids:
        if not re.fullmatch(r"[a-z][a-z0-9.:-]*", project_id):
            raise SystemExit(
                f"MIRRORDECK_PROJECTS: {project_id!r} is not a project id. Give ids, not numbers or names."
            )
    return list(dict.fromkeys(project_ids))


def read_public_url() -> SplitResult | None:
    if not (value := get_environment_variable("MIRRORDECK_URL")):
        return None
    url = _parse_url(value.lower(), "http", "https")
    if not (url and url.hostname) or url.path.strip("/"):
        raise SystemExit(f"MIRRORDECK_URL: {value!r} must look like https://mirrordeck.example.com, with no path.")
    return url


def read_service_url(name: str, *schemes: str) -> str:
    """Return the URL in the variable `name`, or an empty string. The error omits it, since it may hold a password."""
    if (value := get_environment_variable(name)) and not _parse_url(value, *schemes):
        raise SystemExit(
            f"{name} must look like {schemes[0]}://user:password@host:port/database, with any / # ? in the password "
            "percent-encoded. Leave it unset to run embedded."
        )
    return value


def read_database_url() -> str:
    if (value := read_service_url("DATABASE_URL", "postgres", "postgresql")) and not urlsplit(value).path.strip("/"):
        raise SystemExit("DATABASE_URL must end with the database's name, such as /mirrordeck.")
    return value


def _parse_url(value: str, *schemes: str) -> SplitResult | None:
    try:
        url = urlsplit(value)
        return url if url.scheme in schemes and url.port != 0 else None
    except ValueError:
        return None


def read_log_level() -> str:
    value = get_environment_variable("MIRRORDECK_LOG") or "warning"
    if value.upper() not in ("INFO", "WARNING"):
        raise SystemExit(f"MIRRORDECK_LOG: {value!r} must be info or warning.")
    return value.upper()


def read_timeout_seconds(name: str, default: int) -> int:
    value = get_environment_variable(name) or str(default)
    if not (value.isdecimal() and 1 <= int(value) <= 120):
        raise SystemExit(f"{name}: {value!r} must be a whole number of seconds, from 1 to 120.")
    return int(value)


def read_proxy_count(public_url: SplitResult | None) -> int:
    """Mirrordeck does not terminate TLS, so an https `public_url` implies one proxy by default."""
    default = "1" if public_url and public_url.scheme == "https" else "0"
    value = get_environment_variable("MIRRORDECK_PROXIES") or default
    if not re.fullmatch("[0-9]", value):
        raise SystemExit(f"MIRRORDECK_PROXIES: {value!r} must be a whole number, from 0 to 9.")
    return int(value)


def read_oidc_provider() -> OidcProvider | None:
    """Return the single sign-on provider, or None if none of its variables is set."""
    names = ("MIRRORDECK_OIDC_ISSUER", "MIRRORDECK_OIDC_CLIENT_ID", "MIRRORDECK_OIDC_CLIENT_SECRET")
    values = {name: get_environment_variable(name) for name in names}
    if not any(values.values()):
        return None
    if missing_names := [name for name, value in values.items() if not value]:
        raise SystemExit(f"Single sign-on also needs {' and '.join(missing_names)}.")
    configured_issuer, client_id, client_secret = values.values()
    issuer = _normalize_issuer(configured_issuer)
    domains = tuple(domain.removeprefix("@") for domain in _read_list("MIRRORDECK_OIDC_DOMAINS"))
    if issuer == GOOGLE_ISSUER and not domains:
        raise SystemExit("Set MIRRORDECK_OIDC_DOMAINS to your Workspace domain, or any Google account could sign in.")
    default_name = "Google" if issuer == GOOGLE_ISSUER else str(urlsplit(issuer).hostname)
    display_name = get_environment_variable("MIRRORDECK_OIDC_NAME") or default_name
    return OidcProvider(issuer, client_id, client_secret, display_name, domains)


def _normalize_issuer(value: str) -> str:
    """Return the canonical form of an issuer URL, because accounts are keyed by it."""
    url = value.rstrip("/").removesuffix("/.well-known/openid-configuration")
    match = re.fullmatch(r"(https://[\w.:-]+|http://(?:localhost|127\.0\.0\.1)(?::\d+)?)(/\S*)?", url, re.IGNORECASE)
    if not match:
        raise SystemExit(f"MIRRORDECK_OIDC_ISSUER: {value!r} must be an https address, such as {GOOGLE_ISSUER}.")
    origin, path = match.groups(default="")
    return origin.lower() + path


def load_or_create_secret_key(data_directory: Path) -> str:
    """Return the secret key. The first start creates it atomically, since several processes may start together."""
    path = data_directory / "secret-key"
    try:
        data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            temporary_path = data_directory / f"secret-key.{secrets.token_hex()}"
            temporary_path.touch(0o600)
            try:
                temporary_path.write_text(secrets.token_urlsafe(50))
                path.hardlink_to(temporary_path)
            except FileExistsError:
                pass
            finally:
                temporary_path.unlink()
        key = path.read_text().strip()
    except OSError as error:
        raise SystemExit(
            f"Cannot use the data directory {data_directory}: {error.strerror}. Set MIRRORDECK_DATA_DIR."
        ) from error
    if not key:
        raise SystemExit(f"{path} is empty. Restore it from a backup, or delete it to generate a new one.")
    return key
