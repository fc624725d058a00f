"""Single sign-on, enrollment and re-authentication in a browser, under the real content security policy."""

import re

from replication.accounts.domain.roles import Role
from replication.accounts.models import User
from replication.authentication.users.services import add_user
from tests.support.authentication import generate_totp_code
from tests.support.browser import PHONE


def test_new_sso_user_enrolls_authenticator_gets_role_and_reauthenticates_with_code(harness, provider, open_browser):
    phone = open_browser("viewer", **PHONE)
    phone.click_button("Sign out")
    phone.audit_page("sign-in")
    phone.click_link("Continue with Example ID")
    phone.page.get_by_placeholder("sub").fill("on-call")
    phone.click_button("Authorize")
    phone.expect_text("cannot see anything yet")
    phone.audit_page("account-waiting")
    phone.click_link("Set up an authenticator")
    phone.audit_page("authenticator")
    secret = phone.page.locator(".copyable code").inner_text()
    phone.page.get_by_label("The code that it shows").fill(generate_totp_code(secret))
    phone.click_button("Turn it on")
    phone.expect_text(re.compile(r"\d{4}-\d{4}-\d{4}"))
    phone.audit_page("recovery-codes")

    harness.users["second"] = add_user("second", [Role.ADMIN], "secret", actor="test")
    admin = open_browser("admin", "/settings/people/")
    admin.audit_page("people")
    admin.click_link("on-call")
    admin.page.get_by_label("Approver").check()
    admin.click_button("Save the roles")
    admin.expect_text("Waiting for a second admin")
    admin.audit_page("person")
    second_admin = open_browser("second", "/settings/people/")
    second_admin.click_button("Confirm")
    second_admin.page.wait_for_url("**/policies/")
    assert User.objects.get(username="on-call").roles == ["approver"]

    harness.simulate_downtime(minutes=20)
    phone.open_path("/reauthenticate/?next=/approvals/")
    phone.audit_page("reauthenticate")
    phone.page.get_by_label("Authenticator or recovery code").fill(generate_totp_code(secret))
    phone.click_button("Confirm with the code")
    phone.expect_heading("Approvals")
