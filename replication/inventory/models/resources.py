"""The Google Cloud resources that polling has listed, and the account's missing permissions."""

from django.db import models

from replication.common.serialization import to_column_values
from replication.integrations.netapp.types import VolumeResource
from replication.inventory.domain.label_syntax import format_label_text


class Project(models.Model):
    id = models.TextField(primary_key=True)
    number = models.TextField(default="")
    first_read_at = models.DateTimeField(null=True)
    # Why the project as a whole could not be listed.
    cause = models.TextField(null=True)
    message = models.TextField(default="")
    # The project has a volume whose replication has never been read.
    has_unread_replications = models.BooleanField(default=False)
    # `PROJECT/LOCATION/POOL` for each storage pool in ONTAP mode, and the time of the last attempt to list them.
    ontap_pools = models.JSONField(default=list)
    pools_listed_at = models.DateTimeField(null=True)
    # A [Unix time, call count] entry for each poll of the last minute.
    recent_calls = models.JSONField(default=list)


class ProjectLocation(models.Model):
    """One project in one location, with the result of its last volume listing."""

    name = models.TextField(primary_key=True)
    project = models.TextField()
    location = models.TextField()
    # The last successful listing. The next three fields are empty unless a later one failed.
    read_at = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    cause = models.TextField(null=True)
    message = models.TextField(default="")


class Volume(models.Model):
    """The fields of `VolumeResource`, and derived columns for queries."""

    name = models.TextField(primary_key=True)
    project = models.TextField()
    location = models.TextField()
    capacity_gib = models.BigIntegerField()
    used_gib = models.BigIntegerField()
    service_level = models.TextField()
    has_replication = models.BooleanField()
    mounts = models.JSONField()
    labels = models.JSONField()
    label_text = models.TextField()
    state = models.TextField(default="")
    state_details = models.TextField(default="")
    access = models.JSONField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["location", "has_replication"]),
            models.Index(fields=["project", "location"]),
            models.Index(
                fields=["project", "name", "has_replication"],
                condition=models.Q(has_replication=False),
                name="unreplicated_volumes",
            ),
        ]

    @classmethod
    def from_resource(cls, resource: VolumeResource) -> Volume:
        return cls(
            **to_column_values(resource, "mounts", "access"),
            project=resource.name.project,
            location=resource.name.location,
            label_text=format_label_text(resource.labels),
        )


class MissingPermissions(models.Model):
    """The IAM permissions that the account lacks in a project. They cause a warning and block nothing (rule 8)."""

    project = models.TextField(primary_key=True)
    permission_names = models.JSONField()
