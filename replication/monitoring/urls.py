from django.urls import path

from replication.monitoring import views

urlpatterns = [
    path("attention/", views.show_problems, name="attention"),
    path("attention/acknowledge/", views.create_acknowledgement, name="acknowledge"),
    path("attention/acknowledge/end/", views.delete_acknowledgement, name="end-acknowledgement"),
    path("attention/changes/", views.show_changes, name="changes"),
    path("readiness/", views.show_readiness, name="readiness"),
]
