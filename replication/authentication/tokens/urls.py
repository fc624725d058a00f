from django.urls import path

from replication.authentication.tokens.views import add_token, list_tokens, submit_revocation

urlpatterns = [
    path("settings/tokens/", list_tokens, name="tokens"),
    path("settings/tokens/new/", add_token, name="new-token"),
    path("settings/tokens/<number:id>/revoke/", submit_revocation, name="revoke-token"),
]
