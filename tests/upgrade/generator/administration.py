"""Create the accounts, credentials, settings and pending second-admin changes of the 0.1.0 fixtures."""

from datetime import timedelta

from django.conf import settings
from django.test import Client
from django.utils import timezone

from replication.actions import (
    acknowledging,
    channels,
    credentials,
    groups,
    locks,
    objectives,
    policies,
    terraform,
    tokens,
    users,
)
from replication.core.access import Role
from replication.core.notices import MailServer, Reach, Security, Service, Topic
from replication.core.objectives import Aims
from replication.core.policy import Needs
from replication.core.tokens import Scope
from replication.models import Group, Pair, Proposal
from replication.models.groups import WaveRule
from replication.selectors import attention

PASSWORD = "password of the fixtures"
TOTP_SECRET = "JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP"
WEBHOOK_URL = "http://hooks.invalid/secret-path"
ROLE_BY_USERNAME = {
    **{role.value: role for role in Role},
    "second-admin": Role.ADMIN,
    "departing-admin": Role.ADMIN,
    "returning-operator": Role.OPERATOR,
    "password-reset-operator": Role.OPERATOR,
    "authenticator-reset-operator": Role.OPERATOR,
}


def create_users():
    for username, role in ROLE_BY_USERNAME.items():
        users.add_user(username, [role], PASSWORD, actor="fixture", email=f"{username}@example.com")


def create_credentials(desk):
    """Create sessions, tokens, authenticators and a single sign-on account. Return their secrets for the manifest."""
    sessions = {}
    for username in ("operator", "approver", "admin", "second-admin"):
        client = Client()
        assert client.post("/sign-in/", {"username": username, "password": PASSWORD}).status_code == 302
        sessions[username] = client.cookies[settings.SESSION_COOKIE_NAME].value
    Client().post("/sign-in/", {"username": "viewer", "password": "incorrect"})
    credentials.admit("https://id.invalid", "subject-1", "sso-user", "sso-user@example.com", "127.0.0.1")
    credentials.set_authenticator(desk.users["authenticator-reset-operator"], TOTP_SECRET)

    def create_token(username, name, scopes):
        return tokens.create(user=desk.users[username], name=name, scopes=scopes, lifetime=timedelta(days=30))

    revoked_token, revoked_secret = create_token("operator", "revoked", [Scope.READ])
    tokens.revoke(revoked_token, user=desk.operator)
    return {
        "password": PASSWORD,
        "session_cookie_name": settings.SESSION_COOKIE_NAME,
        "sessions": sessions,
        "totp_secret": TOTP_SECRET,
        "recovery_code": credentials.set_authenticator(desk.users["auditor"], TOTP_SECRET)[0],
        "token": create_token("operator", "pipeline", [Scope.READ, Scope.REQUEST])[1],
        "audit_token": create_token("auditor", "siem", [Scope.AUDIT, Scope.METRICS])[1],
        "revoked_token": revoked_secret,
        "webhook_url": WEBHOOK_URL,
    }


def create_settings(desk, *, locked_key, terraform_key):
    propose_channel_changes(desk.admin)
    propose_safeguard_changes(desk.admin, locked_key)
    propose_user_changes(desk)
    assert Proposal.objects.count() == 11

    pair = Pair.objects.get(key=terraform_key)
    terraform.describe(
        pair,
        user=desk.operator,
        address="google_netapp_volume_replication.orders",
        through=pair.source,
        volume_addresses={pair.source: "google_netapp_volume.orders"},
        description="Disaster recovery",
        labels={"team": "shop"},
    )
    problem = attention.problems(timezone.now())[0]
    acknowledging.acknowledge(
        problem.key, user=desk.operator, shown=problem.sentence, owner="Storage team", length=timedelta(days=1)
    )


def propose_channel_changes(admin):
    origin = "http://testserver"
    webhook = channels.add(
        Service.WEBHOOK,
        user=admin,
        name="Webhook",
        secret=WEBHOOK_URL,
        mail=None,
        reach=Reach(tuple(Topic)),
        origin=origin,
    )
    mail = MailServer("mail.invalid", 587, Security.STARTTLS, "mirrordeck", "mirrordeck@example.com")
    reach = Reach((Topic.SAFEGUARDS,), ("security@example.com",))
    email = channels.add(
        Service.EMAIL, user=admin, name="Email", secret=PASSWORD, mail=mail, reach=reach, origin=origin
    )
    channels.change(webhook.pk, user=admin, name="Webhook", secret=f"{WEBHOOK_URL}-2", mail=None, reach=webhook.reach)
    channels.remove(email.pk, user=admin)


def propose_safeguard_changes(admin, locked_key):
    group = Group()
    groups.save_group(group, user=admin, name="By name", notes="", waves=[WaveRule("All", keys=(locked_key,))])
    objectives.set_aims(group, Aims(172_800, 30), user=admin)
    objectives.set_aims(Pair.objects.get(key=locked_key), Aims(129_600, None), user=admin)
    policies.set_policy(user=admin, actions=["switchover"], scope=group.scope, needs=Needs(2, True))
    policies.set_policy(user=admin, actions=["drill"], scope="everything", needs=Needs(2, False))
    locks.lock(group.scope, user=admin, reason="Quarter-end freeze")
    locks.lock(f"pair:{locked_key}", user=admin, reason="Legal hold")

    policies.set_policy(user=admin, actions=["drill"], scope="everything", needs=Needs(1, True))
    locks.unlock(f"pair:{locked_key}", user=admin)
    waves = [WaveRule("All", labels=("tier=archive",), keys=(locked_key,), pause=True)]
    groups.save_group(group, user=admin, name="By name and label", notes="", waves=waves)


def propose_user_changes(desk):
    user_ids = {username: user.pk for username, user in desk.users.items()}
    users.deactivate(user_ids["returning-operator"], user=desk.admin)

    users.change_roles(user_ids["viewer"], grant=[Role.APPROVER], remove=[], user=desk.admin)
    users.set_email(user_ids["auditor"], "audit-team@example.com", user=desk.admin)
    users.reset_password(user_ids["password-reset-operator"], f"one-time {PASSWORD}", user=desk.admin)
    users.reset_authenticator(user_ids["authenticator-reset-operator"], user=desk.admin)
    users.deactivate(user_ids["departing-admin"], user=desk.admin)
    users.reactivate(user_ids["returning-operator"], user=desk.admin)
