"""Durations that follow from how Google's APIs behave."""

from datetime import timedelta

# The tolerated difference between the local clock and Google's.
MAX_CLOCK_SKEW = timedelta(minutes=1)
# Google refreshes `mirrorState` every five minutes, so a read can lag an operation by this much.
STATE_PROPAGATION_DELAY = timedelta(minutes=5) + MAX_CLOCK_SKEW
# How often Cloud Monitoring samples a volume.
SAMPLE_INTERVAL = timedelta(minutes=5)
# An older sample is no evidence of a volume's current activity.
MAX_SAMPLE_AGE = 3 * SAMPLE_INTERVAL
