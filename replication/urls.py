"""Includes every feature's pages."""

from django.urls import include, path, register_converter

from replication.common.http.converters import IdConverter

register_converter(IdConverter, "number")

urlpatterns = [
    path("", include("replication.audit.urls")),
    path("", include("replication.authentication.tokens.urls")),
    path("", include("replication.authentication.users.urls")),
    path("", include("replication.channels.urls")),
    path("", include("replication.demo.urls")),
    path("", include("replication.drills.urls")),
    path("", include("replication.failover.urls")),
    path("", include("replication.groups.urls")),
    path("", include("replication.inventory.urls")),
    path("", include("replication.jobs.urls")),
    path("", include("replication.monitoring.urls")),
    path("", include("replication.pending_changes.urls")),
    path("", include("replication.reports.urls")),
    path("", include("replication.system.urls")),
    path("", include("replication.terraform.urls")),
]
