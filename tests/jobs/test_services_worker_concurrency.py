"""A slow read or a failed call does not cost other work its result."""

import threading
from contextlib import ExitStack

import pytest
from django.utils import timezone

from replication.integrations.netapp.client import NetAppClient
from replication.integrations.netapp.observations import fetch_observations
from replication.jobs.models import Step
from replication.jobs.services import worker
from replication.jobs.services.worker import (
    acquire_lease,
    commit_decisions,
    fetch_step_observations,
    run_due_steps,
)
from replication.jobs.services.worker_slots import SLOTS_PER_PARTITION, try_acquire_slot
from replication.steps.netapp import driver
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE


@pytest.mark.slow
def test_promote_runs_while_other_jobs_and_locations_hold_all_their_slots(harness):
    ((key, source, _),) = harness.add_pairs("z")
    promote = harness.start_job("promote", DESTINATION)
    sync = harness.start_job("sync", {key: source})
    with ExitStack() as stack:
        for _ in range(SLOTS_PER_PARTITION):
            assert stack.enter_context(try_acquire_slot(is_promote=False, location=SOURCE.location))
            assert stack.enter_context(try_acquire_slot(is_promote=True, location=SOURCE.location))
        for job in (sync, promote):
            run_due_steps(job.pk, DESTINATION.project_location)
    assert harness.get_current_step(promote).phase == "running"
    assert harness.get_current_step(sync, key).phase == "waiting"
    harness.run_workers()
    assert harness.get_job_status(sync) == "done"


@pytest.mark.slow
def test_lease_is_renewed_during_read_that_outlasts_it(harness, settings, monkeypatch):
    settings.GOOGLE_TIMEOUT = 1
    job = harness.start_job("promote", DESTINATION)
    get_lease_expiry = worker._get_lease_expiry
    renewed = threading.Event()
    lease = acquire_lease(job.pk, DESTINATION.project_location)

    def fetch_slowly(*arguments):
        harness.clock.shift(10)
        assert renewed.wait(timeout=30)
        return fetch_observations(*arguments)

    def signal_renewal(now):
        renewed.set()
        return get_lease_expiry(now)

    monkeypatch.setattr(driver, "fetch_observations", fetch_slowly)
    monkeypatch.setattr(worker, "_get_lease_expiry", signal_renewal)
    observations = fetch_step_observations(job.pk, lease)
    assert Step.objects.get().due_at > timezone.now()
    assert acquire_lease(job.pk, DESTINATION.project_location) is None
    assert len(commit_decisions(job.pk, lease, observations)) == 1


def test_exception_in_one_call_keeps_other_responses_of_batch(harness, monkeypatch):
    ((key, _, destination),) = harness.add_pairs("z")
    job = harness.start_job("promote", {PAIR_KEY: DESTINATION, key: destination})
    send_mutation = NetAppClient.send_mutation

    def send_or_raise(client, request):
        if "-z/" not in request.target:
            raise RuntimeError("Injected")
        return send_mutation(client, request)

    monkeypatch.setattr(NetAppClient, "send_mutation", send_or_raise)
    run_due_steps(job.pk, DESTINATION.project_location)
    assert harness.get_current_step(job, key).phase == "running"
    assert harness.get_current_step(job).has_lost_response
