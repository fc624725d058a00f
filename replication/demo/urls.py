from django.urls import path

from replication.demo import views

urlpatterns = [
    path("demo/", views.show_demo_panel, name="demo"),
    path("demo/outages/start/", views.start_location_outage, name="demo-start-outage"),
    path("demo/outages/end/", views.end_location_outage, name="demo-end-outage"),
    path("demo/operations/", views.run_out_of_band_operation, name="demo-operation"),
    path("demo/writes/", views.write_to_volume, name="demo-write"),
]
