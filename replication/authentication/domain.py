"""How long an authentication stays valid, and who may enroll a first authenticator."""

from datetime import datetime, timedelta
from enum import StrEnum

# How long a password, a code or a fresh sign-in at the identity provider authorizes sensitive operations.
MAX_AUTHENTICATION_AGE = timedelta(minutes=15)
MAX_ENROLLMENT_AUTHENTICATION_AGE = timedelta(minutes=5)
# How long a single sign-on user may enroll a first authenticator after an admin has allowed it.
MFA_ENROLLMENT_PERIOD = timedelta(days=3)
ONE_TIME_PASSWORD_TTL = timedelta(days=7)
_MAX_CLOCK_SKEW = timedelta(minutes=1)


class AuthenticationMethod(StrEnum):
    """The values appear in audit summaries."""

    PASSWORD = "a password"
    TOTP = "an authenticator code"
    RECOVERY_CODE = "a recovery code"
    SSO = "single sign-on"


class AuthenticationPurpose(StrEnum):
    """The values appear in audit summaries."""

    SIGN_IN = "sign-in"
    REAUTHENTICATION = "proof of identity"


def is_recent_authentication(
    authenticated_at: datetime | None, now: datetime, max_age: timedelta = MAX_AUTHENTICATION_AGE
) -> bool:
    return authenticated_at is not None and -_MAX_CLOCK_SKEW <= now - authenticated_at <= max_age


def can_enroll_authenticator(
    *,
    sso_returned_at: datetime | None,
    authenticated_at: datetime | None,
    enrollment_deadline: datetime | None,
    now: datetime,
) -> bool:
    """Return whether a user who has neither a password nor an authenticator may enroll one.

    The session must have just returned from the identity provider, which a copied session cookie cannot do.
    An unattended browser can, so the provider must also have authenticated the user. Google cannot be asked to,
    so an `enrollment_deadline` that an admin has set replaces that condition.
    """
    if not is_recent_authentication(sso_returned_at, now, MAX_ENROLLMENT_AUTHENTICATION_AGE):
        return False
    if enrollment_deadline is not None and now < enrollment_deadline:
        return True
    return is_recent_authentication(authenticated_at, now, MAX_ENROLLMENT_AUTHENTICATION_AGE)
