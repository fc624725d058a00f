"""The stored Terraform configuration of each pair. Nothing else of a plan is stored."""

from datetime import datetime

from django.db import models

from replication.inventory.models.pairs import Pair


class TerraformResource(models.Model):
    """The replication resource that manages a pair, and the pair's state when Terraform was last up to date."""

    pair = models.OneToOneField(Pair, models.CASCADE, primary_key=True, related_name="terraform_resource")
    # "" if only the provider's label shows that Terraform manages the pair.
    address = models.TextField()
    # The volume that the resource names. After a reverse it is the destination, until the re-import.
    target_volume = models.TextField()
    # The address of each volume resource, by volume name.
    volume_addresses = models.JSONField(default=dict)
    # These two are null if they are unknown.
    description = models.TextField(null=True)
    labels = models.JSONField(null=True)
    # "" for the default provider.
    provider = models.TextField(default="")
    # The arguments, such as `force_stopping`, that differ from their defaults.
    options = models.JSONField(default=dict)
    # `ResourceSummary.remote_module_depth` by address, if a plan gave it.
    remote_module_depths = models.JSONField(default=dict)

    # The pair's state when Terraform was last known to be up to date. A source of "" means never.
    reconciled_source = models.TextField(default="")
    was_stopped_when_reconciled = models.BooleanField(default=False)
    reconciled_generation = models.PositiveIntegerField(default=0)
    reconciled_at = models.DateTimeField(null=True)
    # The operator who closed the task, or "" if a plan did.
    reconciled_by = models.TextField(default="")
    # The finding kind of the latest unsafe plan since then, and when a plan first had it. It keeps the task open.
    unsafe_plan_kind = models.TextField(default="")
    unsafe_plan_at = models.DateTimeField(null=True)

    @property
    def configuration(self) -> dict[str, object]:
        """The fields that describe the resource block, by name. A change to any of them is audited."""
        return {
            "address": self.address,
            "target_volume": self.target_volume,
            "volume_addresses": self.volume_addresses,
            "description": self.description,
            "labels": self.labels,
            "provider": self.provider,
            "options": self.options,
        }

    def mark_reconciled(self, pair: Pair, now: datetime, *, operator_name: str = "") -> None:
        """Record that Terraform is up to date with `pair`, which closes the task. It does not save the row."""
        self.reconciled_source = pair.source
        self.was_stopped_when_reconciled = pair.state.is_stopped
        self.reconciled_generation = pair.generation
        self.reconciled_at = now
        self.reconciled_by = operator_name
        self.unsafe_plan_kind = ""
        self.unsafe_plan_at = None
