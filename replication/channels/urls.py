from django.urls import path

from replication.channels.views import (
    add_channel,
    delete_channel,
    edit_channel,
    list_channels,
    send_test_notification,
    show_channel,
)

urlpatterns = [
    path("settings/channels/", list_channels, name="channels"),
    path("settings/channels/new/<slug:service>/", add_channel, name="new-channel"),
    path("settings/channels/<number:id>/", show_channel, name="channel"),
    path("settings/channels/<number:id>/edit/", edit_channel, name="edit-channel"),
    path("settings/channels/<number:id>/test/", send_test_notification, name="test-channel"),
    path("settings/channels/<number:id>/remove/", delete_channel, name="remove-channel"),
]
