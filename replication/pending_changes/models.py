"""Changes that wait for a second admin."""

from django.conf import settings
from django.db import models


class PendingChange(models.Model):
    """The row is deleted when the change is confirmed or declined. The audit log keeps its history."""

    # `ChangeHandler.kind`.
    kind = models.TextField()
    # An instance of `ChangeHandler.payload_type`.
    payload = models.JSONField()
    description = models.TextField()
    proposer = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    expires_at = models.DateTimeField()
