"""Faults that involve users, processes or several steps. `FaultInjector` has those of the cloud alone."""

from contextlib import contextmanager, suppress

from replication.audit.services.operations import declare_restore
from replication.audit.transaction import record_activity
from replication.emulator.errors import ApiError
from replication.integrations.netapp.calls import ApiMethod
from replication.jobs.models import Job
from replication.plans.domain.actions import PROMOTE
from tests.chaos.environment import restore_database, start_process
from tests.support.harness import SYNC
from tests.support.snapshot import InstallationSnapshot

_MAX_DEPTH = 2


class Incidents:
    def __init__(self, simulation, theme):
        self.simulation = simulation
        self.random = simulation.random
        self.faults = faults = simulation.faults
        self.oracle = simulation.oracle
        self.users = simulation.users
        incidents_by_theme = {
            "out-of-band": [faults.run_out_of_band_operations],
            "concurrency": [simulation.run_request, self.run_emergency_promote],
            "workers": [self.duplicate_messages, self.restore_database, self.stop_all_processes],
            "outages": [faults.toggle_outage, self.run_short_outage, self.run_long_outage, self.stop_all_processes],
            "holds": [self.commit_oldest_request],
            "restores": [self.restore_disk, self.restart_processes],
            "clocks": [self.step_host_clock],
            "monitoring": [faults.toggle_monitoring_series, faults.drop_monitoring_samples],
            "users": [self.cancel_job, self.retry_job, simulation.poll],
        }
        self.incidents = [incident for incidents in incidents_by_theme.values() for incident in incidents]
        incidents_by_theme["labels"] = [self.change_labels] * 3 + [self.confirm_label_changes]
        self.incidents += incidents_by_theme.get(theme, []) * (
            2 if theme in ("clocks", "monitoring", "restores") else 8
        )
        self.rate = {"labels": 0.3}.get(theme, 0.12 if theme in incidents_by_theme else 0.03)
        risks_by_theme = {
            "monitoring": [self.write_without_series, self.write_during_gap, self.write_until_reported],
            "outages": [lambda entry: self.run_short_outage()],
            "restores": [self.restore_cancelled_job],
            "out-of-band": [self.fail_over_out_of_band],
        }
        self.risks = risks_by_theme.get(theme) or [risk for risks in risks_by_theme.values() for risk in risks]
        self.risk_rate = 0.4 if theme in risks_by_theme else 0.03
        if theme == "clocks":
            self.risks = [self.set_clock_back_before_attestation]
            self.risk_rate = 0.8
        self.snapshot = self.snapshot_time = None
        self.restore_count = 0
        self._depth = 0

    def maybe_inject(self, weight=1):
        if self._depth < _MAX_DEPTH and self.random.random() < weight * self.rate:
            with self._enter_incident():
                self.random.choice(self.incidents)()

    def maybe_add_risk(self, plan):
        """Create a risk that the submitted `plan` does not have."""
        if self._depth < _MAX_DEPTH and self.random.random() < self.risk_rate:
            with self._enter_incident():
                self.random.choice(self.risks)(self.random.choice(plan.pairs))

    def maybe_interrupt_user(self):
        incidents = [self.stop_all_processes, self.run_emergency_promote, self.faults.run_out_of_band_operations]
        if self._depth < _MAX_DEPTH and self.random.random() < 0.2:
            with self._enter_incident():
                self.random.choice(incidents)()
        else:
            self.maybe_inject()

    @contextmanager
    def _enter_incident(self):
        self._depth += 1
        self.faults.advance_clock(0.01)
        yield
        self._depth -= 1

    # Users.

    def run_emergency_promote(self):
        if self.simulation.run_request(PROMOTE) and self.random.random() < 0.7:
            self.simulation.run_workers(6)

    def commit_oldest_request(self):
        self.simulation.run_action(self.users.commit_oldest_request)

    def cancel_job(self):
        self.simulation.run_action(self.users.cancel_job)

    def retry_job(self):
        self.simulation.run_action(self.users.retry_job)

    def change_labels(self):
        self.faults.change_labels()
        self.simulation.poll()

    def confirm_label_changes(self):
        self.simulation.run_action(self.users.confirm_label_changes)

    # Processes and their host.

    def duplicate_messages(self):
        for job_id, partition_key in self.simulation.get_scheduled_partitions():
            self.oracle.record_fault(f"job {job_id} is delivered to a second worker")
            self.faults.advance_clock(self.random.choice([0, 20, 35]))
            self.simulation.run_batch(self.simulation.iterate_batch(job_id, partition_key))

    def restart_processes(self, downtime_seconds=5):
        """Calls that have been sent still arrive."""
        self.oracle.record_fault(f"no process runs for {downtime_seconds} s")
        self.simulation.frozen_batches.clear()
        self.faults.advance_clock(downtime_seconds, is_product_running=False)
        self.oracle.interrupted_at = self.oracle.now
        start_process()

    def stop_all_processes(self):
        self.restart_processes(self.random.choice([16, 16, 70]) * 60)
        self._move_clients(self.oracle.pairs.values(), during_outage=False)

    def step_host_clock(self):
        is_skewed = abs(self.faults.cloud._clock_offset.total_seconds()) > 60
        self.faults.set_host_clock(self.random.choice([0, 0, 30] if is_skewed else [3600, -3600, 3600, -3600, 90, -90]))
        record_activity()  # a running installation does this every few seconds

    def refresh_snapshot(self, *, force=False):
        if force or self.snapshot is None or self.random.random() < 0.5:
            self.snapshot = InstallationSnapshot.take()
            self.snapshot_time = self.oracle.now

    def restore_database(self):
        self.oracle.record_fault("the database is restored")
        self._restore_snapshot()
        self.oracle.record_restore(self.snapshot_time, is_known=True)

    def restore_disk(self):
        """Restore the database and the data directory together, which the product cannot detect."""
        is_declared = self.random.random() < 0.3
        self.oracle.record_fault(f"the disk is restored in place to {self.snapshot_time:%X}; declared: {is_declared}")
        self.snapshot.restore_data_directory()
        self._restore_snapshot()
        if is_declared:
            declare_restore(user=self.users.admin)
        self.oracle.record_restore(self.snapshot_time, is_known=is_declared)

    def _restore_snapshot(self):
        self.restore_count += 1
        restore_database(self.snapshot)
        self.restart_processes()

    # Outages.

    def run_short_outage(self):
        """Too short for the active volume to become unknown, and long enough for clients to move."""
        self._run_outage(poll_count=4, poll_interval_seconds=self.random.choice([80, 130]))

    def run_long_outage(self):
        self._run_outage(poll_count=2, poll_interval_seconds=550)

    def _run_outage(self, poll_count, poll_interval_seconds):
        location = self.faults.choose_pair().active_volume.location
        self.faults.start_outage(location)
        for _ in range(poll_count):
            self.faults.advance_clock(poll_interval_seconds)
            while not self.simulation.poll():  # a real installation polls every minute
                self.faults.advance_clock(60)
        states = [state for state in self.oracle.pairs.values() if state.active_volume.location == location]
        self._move_clients(states, during_outage=True)
        self.faults.advance_clock(1)
        self.faults.end_outages()

    def _move_clients(self, states, *, during_outage):
        """Move the clients of each stopped pair to its other volume, which leaves no operation in the API."""
        for state in states:
            if self.faults.cloud.mirror(state.active_volume).state == "STOPPED":
                self.oracle.move_clients(state, state.get_peer(state.active_volume), during_outage=during_outage)
                state.out_of_band_change_at = self.oracle.now

    # Risks that appear after submission.

    def write_without_series(self, entry):
        self._write_to_overwritten_volume(entry)
        if self.faults.cloud.behaviour.monitoring_series:
            if self.random.random() < 0.5:
                self.faults.advance_clock(550)
                self.simulation.poll()
            self.faults.toggle_monitoring_series()

    def write_during_gap(self, entry):
        self.faults.drop_monitoring_samples(seconds=1)
        self.write_until_reported(entry)
        self.simulation.run_for_duration(300)

    def write_until_reported(self, entry):
        self._write_to_overwritten_volume(entry)
        self.simulation.run_for_duration(550)

    def fail_over_out_of_band(self, entry):
        """Resume and stop the mirror out of band, which leaves its state unchanged, and move the clients."""
        self.faults.advance_clock(self.random.choice([1, 60]))
        with suppress(ApiError):  # the mirror is running or busy, or a location is down
            self.faults.cloud.outside("resume", entry.destination)
            self.faults.cloud.outside("stop", entry.destination, force=True)
            self.oracle.record_fault(f"an out-of-band resume and stop through {entry.destination.short_name}")
            self.oracle.move_clients(self.oracle.pairs[entry.key], entry.peer_volume)
            self.simulation.run_for_duration(self.random.choice([1, 430, 430]))

    def set_clock_back_before_attestation(self, entry):
        """The snapshot of a switchover's trial sync is then in the host's future. The final sync is refused once."""
        if ApiMethod.SYNC in entry.calls and Job.objects.filter(ended_at=None).exists():
            self.simulation.run_workers(8, with_users=False)
            self.faults.set_host_clock(3600)
            record_activity()
            self.faults.methods_to_reject_once.add(SYNC)
            # Otherwise the samples of the last hour appear to follow the attestation, which blocks the stop.
            self.faults.cloud.behaviour.monitoring_series = False

    def restore_cancelled_job(self, entry):
        if not Job.objects.filter(ended_at=None).exists():
            return
        self.refresh_snapshot(force=True)
        self.cancel_job()
        self._write_to_overwritten_volume(entry)
        self.restore_disk()

    def _write_to_overwritten_volume(self, entry):
        self.oracle.record_fault(f"a client writes to {entry.peer_volume.short_name}")
        self.faults.try_write(entry.peer_volume)
