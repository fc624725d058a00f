from django.urls import path

from replication.authentication.users import views

urlpatterns = [
    path("settings/people/", views.list_users, name="users"),
    path("settings/people/new/", views.create_user, name="new-user"),
    path("settings/people/<number:id>/", views.show_user, name="user"),
    path("settings/people/<number:id>/roles/", views.update_roles, name="user-roles"),
    path("settings/people/<number:id>/email/", views.update_email, name="user-email"),
    path("settings/people/<number:id>/reset-password/", views.submit_password_reset, name="reset-password"),
    path(
        "settings/people/<number:id>/reset-authenticator/", views.submit_authenticator_reset, name="reset-authenticator"
    ),
    path("settings/people/<number:id>/deactivate/", views.submit_deactivation, name="deactivate-user"),
    path("settings/people/<number:id>/reactivate/", views.submit_reactivation, name="reactivate-user"),
]
