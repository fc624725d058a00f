from django.contrib.auth.views import LogoutView
from django.urls import path

from replication.authentication.views import login, profile, sso

urlpatterns = [
    path("sign-in/", login.sign_in, name="sign-in"),
    # allauth redirects to this URL name.
    path("sign-in/code/", login.enter_second_factor, name="mfa_authenticate"),
    path("sign-in/sso/", sso.start_oidc_login, name="sso"),
    path("sign-in/sso/callback/", sso.handle_oidc_callback, name="sso-callback"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("reauthenticate/", login.reauthenticate_user, name="reauthenticate"),
    path("password/", profile.change_password, name="password"),
    path("account/", profile.show_profile, name="account"),
    path("account/email/", profile.update_email, name="account-email"),
    path("account/authenticator/", profile.enroll_authenticator, name="authenticator"),
    path("account/authenticator/remove/", profile.delete_authenticator, name="remove-authenticator"),
    path("account/recovery-codes/", profile.regenerate_recovery_codes, name="recovery-codes"),
]
