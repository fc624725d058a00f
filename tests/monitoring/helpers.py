"""Queries and actions that the monitoring tests share."""

import csv
from datetime import timedelta
from io import StringIO

from django.utils import timezone

from replication.integrations.netapp.names import VolumeName
from replication.monitoring.selectors.problems import list_problems
from replication.monitoring.services.acknowledgements import acknowledge_problem

# A second pair, in other regions than the harness's.
EUROPE_SOURCE = VolumeName("projects/shop/locations/europe-west3/volumes/files")
EUROPE_DESTINATION = VolumeName("projects/shop/locations/europe-west4/volumes/files")
SHORTEST_SCHEDULE = "EVERY_10_MINUTES"


def get_problems():
    """Return the current problems by key."""
    return {problem.key: problem for problem in list_problems(timezone.now())}


def fetch_csv_rows(client, path, **query):
    return list(csv.DictReader(StringIO(client.get(path, query).getvalue().decode("utf-8-sig"))))


def poll_after(harness, minutes):
    """Advance the clock and poll once. Unlike `harness.run_for_duration`, it runs no job step."""
    harness.advance_clock(minutes=minutes)
    harness.poll()


def acknowledge_as_operator(harness, key, hours=8):
    message = get_problems()[key].message
    acknowledge_problem(
        key, user=harness.operator, displayed_message=message, owner="storage", duration=timedelta(hours=hours)
    )
    assert get_problems()[key].is_acknowledged
