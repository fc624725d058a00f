from django.urls import path

from replication.system.views import check_liveness, check_readiness, refresh_inventory, show_status_bar

urlpatterns = [
    path("status/", show_status_bar, name="status"),
    path("refresh/", refresh_inventory, name="refresh"),
    path("healthz", check_liveness, name="healthz"),
    path("readyz", check_readiness, name="readyz"),
]
