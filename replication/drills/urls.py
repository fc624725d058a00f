from django.urls import path

from replication.drills.views import check_drill, show_end_drill_form

urlpatterns = [
    path("jobs/<number:id>/end-drill/", show_end_drill_form, name="end-drill"),
    path("jobs/<number:id>/end-drill/checks/", check_drill, name="check-drill"),
]
