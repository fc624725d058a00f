from django.urls import path

from replication.terraform import views

urlpatterns = [
    path("terraform/", views.list_terraform_tasks, name="terraform"),
    path("pairs/<slug:key>/terraform/", views.show_pair_terraform, name="pair-terraform"),
    path("pairs/<slug:key>/terraform/address/", views.update_address, name="pair-terraform-address"),
    path("pairs/<slug:key>/terraform/address/clear/", views.clear_address, name="pair-terraform-address-clear"),
    path("pairs/<slug:key>/terraform/file/", views.download_pair_changes, name="pair-terraform-file"),
    path("pairs/<slug:key>/terraform/close/", views.close_pair_task, name="pair-terraform-close"),
    path("jobs/<number:id>/terraform/file/", views.download_job_changes, name="job-terraform-file"),
    path("jobs/<number:id>/terraform/close/", views.close_job_tasks, name="job-terraform-close"),
]
