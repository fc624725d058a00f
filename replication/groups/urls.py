from django.urls import path

from replication.groups import views

urlpatterns = [
    path("groups/", views.list_groups, name="groups"),
    path("groups/new/", views.edit_group, name="new-group"),
    path("groups/<number:id>/", views.show_group, name="group"),
    path("groups/<number:id>/edit/", views.edit_group, name="edit-group"),
    path("groups/<number:id>/delete/", views.submit_group_deletion, name="delete-group"),
    path("locks/", views.submit_lock, name="lock"),
    path("locks/remove/", views.submit_lock_removal, name="remove-lock"),
]
