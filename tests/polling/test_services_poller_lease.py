"""A poller that has lost its lease neither renews it, releases it nor writes."""

import uuid
from datetime import timedelta
from unittest import mock

import pytest
from django.utils import timezone

from replication.integrations.netapp.poll_types import PollBatch
from replication.integrations.netapp.poller import PollCycle
from replication.inventory.models.pairs import Pair
from replication.inventory.models.poller import Poller
from replication.inventory.models.resources import Project, ProjectLocation, Volume
from tests.support.harness import DESTINATION


def get_stored_rows():
    return [list(model.objects.values()) for model in (Poller, Project, ProjectLocation, Volume, Pair)]


@pytest.mark.parametrize("loss_time", ["before the results", "while idle", "after the results"])
def test_poller_that_lost_its_lease_changes_nothing(harness, loss_time):
    harness.cloud.outside("stop", DESTINATION)
    harness.advance_clock(seconds=5)
    iterate_batches = PollCycle.iterate_batches
    expected_rows = []

    def lose_lease():
        harness.advance_clock(seconds=40)
        Poller.objects.update(lease_owner=uuid.uuid4(), leased_until=timezone.now() + timedelta(seconds=20))
        expected_rows.extend(get_stored_rows())

    def run_and_lose_lease(cycle):
        batches = list(iterate_batches(cycle))
        if loss_time == "after the results":
            yield from batches
        lose_lease()
        if loss_time == "while idle":
            yield PollBatch()
        elif loss_time == "before the results":
            yield from batches

    with mock.patch.object(PollCycle, "iterate_batches", run_and_lose_lease):
        assert harness.poll() is None
    assert get_stored_rows() == expected_rows


def test_slow_poll_renews_its_lease(harness):
    iterate_batches = PollCycle.iterate_batches

    def run_slowly(cycle):
        for _ in range(5):
            harness.advance_clock(seconds=12)
            yield PollBatch()
            assert Poller.objects.get().leased_until > timezone.now()
        yield from iterate_batches(cycle)

    with mock.patch.object(PollCycle, "iterate_batches", run_slowly):
        assert harness.poll() == []
    assert Poller.objects.values_list("lease_owner", "leased_until").get() == (None, None)


def test_lease_left_by_a_killed_poller_blocks_polls_until_it_expires(harness):
    Poller.objects.update(lease_owner=uuid.uuid4(), leased_until=timezone.now() + timedelta(seconds=30))
    assert harness.poll() is None
    harness.advance_clock(seconds=31)
    assert harness.poll() == []
