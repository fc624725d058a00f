"""Rate limits on passwords and codes. Attempts are counted in the database, so every process shares the counts.

A browser with a device cookie for the account has a separate count, which other clients cannot exhaust.
"""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from ipaddress import IPv6Address, ip_address, ip_network
from math import ceil

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import salted_hmac

from replication.accounts.models import AuthenticationAttempt, User
from replication.common.errors import DomainError
from replication.common.formatting import format_count

THROTTLE_WINDOW = timedelta(minutes=15)
_DEVICE_COOKIE_MAX_AGE = timedelta(days=365)

# The number of failed attempts that each key allows within `THROTTLE_WINDOW`.
type AttemptLimits = dict[str, int]


class ThrottledError(DomainError):
    code = "throttled"


def get_password_limits(request: HttpRequest, username: str, user: User | None) -> AttemptLimits:
    """An unknown `username` gets the same limits as a user's, so that they do not reveal which accounts exist."""
    if user and (device_id := _get_device_id(request, user)):
        return {f"browser {device_id}": 10}
    account = f"{username.lower()} {user.credential_version if user else 0}"
    network = _get_client_network(request)
    return {f"name {account} from {network}": 5, f"from {network}": 50, f"name {account}": 200}


def get_second_factor_limits(request: HttpRequest, user: User) -> AttemptLimits:
    """There is no limit by address, because only a client that has passed the first factor can send a code."""
    return {f"code {user.pk} {user.credential_version} {_get_device_id(request, user)}": 5}


def get_reauthentication_limits(request: HttpRequest) -> AttemptLimits:
    """The user has a limit too, since a browser that the identity provider trusts can open any number of sessions."""
    return {f"session {request.session.session_key}": 5, f"proofs {request.user.pk}": 15}


@contextmanager
def throttle_attempt(limits: AttemptLimits) -> Iterator[None]:
    """Count the block as a failed attempt if it raises. Raise `ThrottledError` instead if a limit is reached.

    The attempt is stored before the block runs, so that concurrent attempts cannot exceed a limit.
    """
    now = timezone.now()
    hashed_limits = {_hash_key(key): limit for key, limit in limits.items()}
    _require_below_limits(hashed_limits)
    AuthenticationAttempt.objects.filter(created_at__lte=now - THROTTLE_WINDOW).delete()
    attempts = AuthenticationAttempt.objects.bulk_create(
        AuthenticationAttempt(key=key, created_at=now) for key in hashed_limits
    )
    attempt_ids = [attempt.pk for attempt in attempts]
    try:
        _require_below_limits(hashed_limits, excluded_ids=attempt_ids)
    except ThrottledError:
        AuthenticationAttempt.objects.filter(pk__in=attempt_ids).delete()
        raise
    yield
    AuthenticationAttempt.objects.filter(pk__in=attempt_ids).delete()


def record_first_use(key: str) -> bool:
    """Record a use of `key`, and return whether it is the only one within `THROTTLE_WINDOW`."""
    now = timezone.now()
    hashed_key = _hash_key(key)
    AuthenticationAttempt.objects.create(key=hashed_key, created_at=now)
    return AuthenticationAttempt.objects.filter(key=hashed_key, created_at__gt=now - THROTTLE_WINDOW).count() == 1


def set_device_cookie(response: HttpResponse, user: User) -> None:
    response.set_signed_cookie(
        _get_device_cookie_name(user),
        secrets.token_urlsafe(),
        salt=str(user.credential_version),
        max_age=_DEVICE_COOKIE_MAX_AGE,
        path="/sign-in/",
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )


def get_client_address(request: HttpRequest) -> str:
    """Return the client's IP address. Only the last `settings.PROXIES` entries of X-Forwarded-For are trusted."""
    peer_address: str = request.META.get("REMOTE_ADDR", "")
    hops = [*request.headers.get("X-Forwarded-For", "").split(","), peer_address]
    try:
        address = ip_address(hops[-1 - settings.PROXIES].strip())
    except IndexError, ValueError:
        return peer_address
    if isinstance(address, IPv6Address):
        # The conversion through `int` drops a scope id.
        return str(address.ipv4_mapped or IPv6Address(int(address)))
    return str(address)


def _get_client_network(request: HttpRequest) -> str:
    """Return the IPv4 address, or the /64 of an IPv6 address, since one host can use any address in it."""
    address = get_client_address(request)
    return str(ip_network((address, 64), strict=False)) if ":" in address else address


def _require_below_limits(hashed_limits: AttemptLimits, excluded_ids: Collection[int] = ()) -> None:
    now = timezone.now()
    recent_attempts = (
        AuthenticationAttempt.objects.filter(created_at__gt=now - THROTTLE_WINDOW)
        .exclude(pk__in=excluded_ids)
        .order_by("-created_at")
    )
    # A key stays blocked until its attempt number `limit`, counted from the newest, leaves the window.
    unblock_times = [
        attempt.created_at + THROTTLE_WINDOW
        for key, limit in hashed_limits.items()
        for attempt in recent_attempts.filter(key=key)[limit - 1 : limit]
    ]
    if unblock_times:
        minutes = ceil((max(unblock_times) - now) / timedelta(minutes=1))
        raise ThrottledError(
            f"Too many wrong tries, so this one was not checked. Wait {format_count(minutes, 'minute')}."
        )


def _get_device_id(request: HttpRequest, user: User) -> str:
    """Return the value of a valid device cookie for `user`, or an empty string."""
    device_id = request.get_signed_cookie(
        _get_device_cookie_name(user), "", salt=str(user.credential_version), max_age=_DEVICE_COOKIE_MAX_AGE
    )
    return device_id or ""


def _get_device_cookie_name(user: User) -> str:
    return f"{settings.SESSION_COOKIE_NAME}_known_{user.pk}"


def _hash_key(key: str) -> str:
    """Keys are stored hashed, because users sometimes type a password into the username field."""
    return salted_hmac("mirrordeck.throttle", key, algorithm="sha256").hexdigest()
