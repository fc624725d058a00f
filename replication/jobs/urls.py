from django.urls import path

from replication.jobs.views import controls, pages

urlpatterns = [
    path("jobs/", pages.list_jobs, name="jobs"),
    path("jobs/<number:id>/", pages.show_job, name="job"),
    path("jobs/<number:id>/pairs/<slug:key>/", pages.show_job_pair, name="job-pair"),
    path("jobs/<number:id>/mounts.csv", pages.download_mount_paths, name="mounts"),
    path("jobs/<number:id>/continue/", controls.submit_next_stage, name="continue-job"),
    path("jobs/<number:id>/respond/", controls.submit_prompt_response, name="respond-to-job-prompt"),
    path("jobs/<number:id>/cancel/", controls.show_cancellation, name="cancel-job"),
    path("jobs/<number:id>/cancel/confirm/", controls.submit_cancellation, name="confirm-job-cancellation"),
    path("jobs/<number:id>/retry/", controls.submit_retry, name="retry-job"),
    path("jobs/<number:id>/remaining/", controls.plan_remaining_pairs, name="plan-remaining-job-pairs"),
    path("jobs/<number:id>/reprotect/", controls.plan_reprotection, name="reprotect-job"),
]
