"""Embedded by default (SQLite, and a directory as the broker); distributed with DATABASE_URL and REDIS_URL."""

from pathlib import Path

import environ
from django.utils.csp import CSP

from dashboard.environment import (
    load_or_create_secret_key,
    read_database_url,
    read_log_level,
    read_oidc_provider,
    read_project_ids,
    read_proxy_count,
    read_public_url,
    read_service_url,
    read_timeout_seconds,
)
from replication.common.configuration import get_data_directory, get_environment_variable

DATA_DIR = get_data_directory()
PROJECTS = read_project_ids()
PUBLIC_URL = read_public_url()
PROXIES = read_proxy_count(PUBLIC_URL)
OIDC = read_oidc_provider()
GOOGLE_TIMEOUT = read_timeout_seconds("MIRRORDECK_GOOGLE_TIMEOUT", 15)
EMULATOR_HOST = get_environment_variable("NETAPP_EMULATOR_HOST")
# The emulator's REST address. It enables the demo panel and the demo accounts, so it requires the emulator.
DEMO = get_environment_variable("MIRRORDECK_DEMO") if EMULATOR_HOST else ""
REDIS_URL = read_service_url("REDIS_URL", "redis", "rediss")
SECRET_KEY = load_or_create_secret_key(DATA_DIR)

# A wheel holds templates/ and static/ inside the package; a checkout has them beside it.
_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
_ASSET_DIRECTORY = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "templates").exists() else _PACKAGE_DIRECTORY.parent

INSTALLED_APPS = [
    "replication.accounts",
    "replication",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "django_htmx",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "dashboard.logging.request_logging_middleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "replication.authentication.middleware.SignInMiddleware",
]
CELERY_APP = "dashboard.celery.app"
ROOT_URLCONF = "dashboard.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSET_DIRECTORY / "templates"],
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "replication.system.context_processors.get_layout_context",
            ],
            "builtins": ["replication.templatetags.components"],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSET_DIRECTORY / "static"]
WHITENOISE_USE_FINDERS = True
# A plan has up to 1,000 pairs, and each can be excluded by its own field.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 2500
TIME_ZONE = "UTC"
USE_I18N = False

if _database_url := read_database_url():
    _database = environ.Env.db_url_config(_database_url)
    # A suspended process must not hold the write lock and block a promote. If it is suspended while it reads a
    # long result, its session is not idle, so only the TCP timeout ends it.
    _timeouts = "-c idle_in_transaction_session_timeout=10s -c tcp_user_timeout=10s"
    # No query benefits from JIT compilation, which adds 100 ms when the planner overestimates a cost.
    _database["OPTIONS"] = {"connect_timeout": 5, "options": f"{_timeouts} -c jit=off"} | _database.get("OPTIONS", {})
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / "mirrordeck.sqlite3",
        # FULL, because "sending" must survive a power cut.
        "OPTIONS": {
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
        },
    }
DATABASES = {"default": _database}

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["replication.authentication.backend.UserBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
ACCOUNT_ADAPTER = "replication.authentication.adapters.AccountAdapter"
MFA_ADAPTER = "replication.authentication.adapters.MfaAdapter"
MFA_TOTP_ISSUER = f"Mirrordeck ({PUBLIC_URL.hostname})" if PUBLIC_URL else "Mirrordeck"
MFA_TOTP_TOLERANCE = 1  # a code that changed while it was being typed still counts
MFA_RECOVERY_CODE_DIGITS = 12
SOCIALACCOUNT_REQUESTS_TIMEOUT = 5
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "topology"
# Browsers share cookies between ports, so a demo must not sign anyone out of a real installation.
SESSION_COOKIE_NAME = "mirrordeck_demo" if DEMO else "mirrordeck"
CSRF_COOKIE_NAME = f"{SESSION_COOKIE_NAME}_csrf"
CSRF_COOKIE_HTTPONLY = True
CSRF_FAILURE_VIEW = "replication.common.http.errors.handle_csrf_failure"

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(str(PUBLIC_URL.hostname))
    CSRF_TRUSTED_ORIGINS = [f"{PUBLIC_URL.scheme}://{PUBLIC_URL.netloc}"]
if PUBLIC_URL and PUBLIC_URL.scheme == "https":
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_HOST = PUBLIC_URL.netloc
    SECURE_REDIRECT_EXEMPT = ["^(healthz|readyz)$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # Whether HSTS covers subdomains, or is preloaded, is the domain owner's decision.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
SECURE_CSP = {
    **dict.fromkeys(["default-src", "base-uri", "frame-ancestors"], (CSP.NONE,)),
    **dict.fromkeys(["script-src", "style-src", "img-src", "connect-src", "form-action"], (CSP.SELF,)),
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"structured": {"()": "dashboard.logging.build_log_formatter"}},
    "filters": {"outages": {"()": "dashboard.logging.OutageLogFilter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "structured", "filters": ["outages"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "mirrordeck": {"level": read_log_level()},
        "django.request": {"level": "ERROR"},
        "gunicorn.error": {"handlers": [], "propagate": True},
    },
}
