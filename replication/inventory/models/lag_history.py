"""Each pair's lag history, by UTC day."""

from django.db import models


class DailyPairRecord(models.Model):
    """`day` leads the primary key, so that a poll writes adjacent rows and expired days are deleted as one range."""

    pk = models.CompositePrimaryKey("day", "key")
    day = models.DateField()
    key = models.CharField(max_length=20)

    class Meta:
        abstract = True


class DailyLagSamples(DailyPairRecord):
    """The day's lag intervals, in the format of `encode_lag_intervals`."""

    encoded_intervals = models.BinaryField()


class DailyLagSummary(DailyPairRecord):
    """The day's `LagTotals`."""

    compliant_seconds = models.IntegerField()
    noncompliant_seconds = models.IntegerField()
    max_lag_seconds = models.IntegerField()
    transfer_count = models.IntegerField()
    max_transfer_seconds = models.IntegerField()
    transferred_kib = models.BigIntegerField()
    # The RPO target that the day was measured against. Null if it changed that day, or release 0.1.0 wrote the row.
    rpo_target_seconds = models.PositiveIntegerField(null=True)
