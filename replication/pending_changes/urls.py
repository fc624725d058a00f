from django.urls import path

from replication.pending_changes import views

urlpatterns = [
    path("settings/proposals/<number:id>/confirm/", views.confirm_pending_change, name="confirm-change"),
    path("settings/proposals/<number:id>/decline/", views.decline_pending_change, name="decline-change"),
]
