"""Simulated operators and applications, in a process of their own. They keep jobs running and write to active volumes.

The active volume is derived from the emulator's state and the requests made here, never from Mirrordeck.
"""

import random
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import requests
from django.db import Error, connection

from replication.common.errors import DomainError
from replication.failover.services.drafts import accept_checks, accept_review
from replication.integrations.netapp.names import VolumeName
from replication.inventory.models.pairs import Pair
from replication.jobs.domain.prompts import PromptResponse
from replication.jobs.domain.step import Prompt
from replication.jobs.models import Job, JobPair
from replication.jobs.selectors.jobs import get_jobs
from replication.jobs.services.controls import respond_to_prompt
from replication.plans.domain.plan import PlanOptions
from replication.polling.services.scheduler import request_poll
from tests.support.harness import DECLARE_ACTIVE_VOLUME, AppHarness

MAX_CONCURRENT_JOBS = 5
# An unknown outcome cannot be settled for six minutes, so its prompt stays open.
RESPONSES_BY_PROMPT = {
    Prompt.INTERRUPTED: PromptResponse.CONFIRM,
    Prompt.OVERDUE: PromptResponse.KEEP_WAITING,
    "stop-overdue": "send-again",
}


class ExpectedPairState(NamedTuple):
    is_stopped: bool
    source: VolumeName
    active_volume: VolumeName

    @property
    def route(self):
        """Pairs with equal routes can share a plan."""
        return self.is_stopped, self.source.location, self.active_volume.location


class Driver(AppHarness):
    def __init__(self, seed, emulator_address, journal):
        super().__init__(cloud=None, clock=None)
        self.random = random.Random(seed)
        self.emulator_address = emulator_address
        self.journal = journal
        self.session = requests.Session()
        self.session.trust_env = False
        self.volumes_by_key = {}
        # By pair key, for the most recently requested stop.
        self.kept_volumes = {}
        self.promoting_keys = set()
        self.retry_times = defaultdict(float)
        self.write_count = 0

    def call_emulator(self, method, **arguments):
        response = self.session.post(f"http://{self.emulator_address}/emulator/{method}", json=arguments, timeout=30)
        response.raise_for_status()
        return response.json()["result"]

    def fetch_expected_state(self, key):
        mirror = self.call_emulator("mirror", volume=self.volumes_by_key[key][0])
        is_stopped = mirror["state"] == "STOPPED"
        source = VolumeName(mirror["source"])
        return ExpectedPairState(is_stopped, source, self.kept_volumes[key] if is_stopped else source)

    def write_to_active_volume(self, key):
        state = self.fetch_expected_state(key)
        if key in self.promoting_keys and not state.is_stopped:
            return  # a promote's plan accepts the loss of writes to the source
        self.write_count += 1
        data = f"write-{self.write_count}"
        self.call_emulator("write", volume=state.active_volume, data=data)
        print(key, state.active_volume, data, file=self.journal, flush=True)

    def respond_to_prompts(self):
        for job in get_jobs().filter(steps__prompt__in=RESPONSES_BY_PROMPT).distinct():
            for prompt, response in RESPONSES_BY_PROMPT.items():
                if keys := list(job.steps.filter(prompt=prompt).values_list("job_pair__pair", flat=True)):
                    respond_to_prompt(
                        job, user=self.operator, prompt=prompt, response=response, comment="", pair_keys=keys
                    )

    def run_iteration(self):
        self.respond_to_prompts()
        self.volumes_by_key = {
            row.key: row.state.volumes for row in Pair.objects.all() if "cycling" in row.state.source
        }
        keys_with_job = set(JobPair.objects.filter(is_active=True).values_list("pair", flat=True))
        self.promoting_keys &= keys_with_job
        busy_keys = sorted(keys_with_job & self.volumes_by_key.keys())
        for key in self.random.sample(busy_keys, min(3, len(busy_keys))):
            self.write_to_active_volume(key)
        idle_keys = sorted(
            key for key in self.volumes_by_key.keys() - keys_with_job if self.retry_times[key] < time.monotonic()
        )
        if idle_keys and Job.objects.filter(status=Job.Status.RUNNING).count() < MAX_CONCURRENT_JOBS:
            pair_count = min(len(idle_keys), self.random.choice([1, 1, 1, 6, 16]))
            self.start_next_job(self.random.sample(idle_keys, pair_count))

    def start_next_job(self, keys):
        """Start a job for the first pair in `keys`, and for the others that have its route."""
        states = {key: self.fetch_expected_state(key) for key in keys}
        first_state = states[keys[0]]
        kept_volumes = {key: state.active_volume for key, state in states.items() if state.route == first_state.route}
        for key in kept_volumes:
            self.write_to_active_volume(key)
        if first_state.is_stopped:
            action = "resume" if first_state.active_volume == first_state.source else "reverse-resume"
        else:
            action = self.random.choice(["promote", "pause"])
            if action == "promote":
                for key, volume in kept_volumes.items():
                    self.call_emulator("transfer", volume=volume)
                    (kept_volumes[key],) = set(self.volumes_by_key[key]) - {volume}
                self.promoting_keys.update(kept_volumes)
            self.kept_volumes |= kept_volumes
        draft = self.create_checked_draft(action, kept_volumes)
        blocked_keys = [
            key
            for key in kept_volumes
            if any(finding.check_id != DECLARE_ACTIVE_VOLUME for finding in draft.plan.get_blocking_findings(key))
        ]
        self.retry_times |= dict.fromkeys(blocked_keys, time.monotonic() + 45)
        options = PlanOptions([DECLARE_ACTIVE_VOLUME], blocked_keys)
        accept_checks(draft, user=self.operator, digest=draft.digest, options=options)
        accept_review(draft, user=self.operator, digest=draft.digest)
        self.approve_request(self.submit_draft(draft))


def run_driver(seed, emulator_address, journal_path, stop_file):
    """Run until `stop_file` exists, and append each write to `journal_path`."""
    with Path(journal_path).open("a") as journal:
        driver = Driver(seed, emulator_address, journal)
        next_poll_time = 0
        while not Path(stop_file).exists():
            time.sleep(0.25)
            try:
                if time.monotonic() > next_poll_time:
                    next_poll_time = time.monotonic() + 8
                    request_poll()
                with suppress(DomainError):
                    driver.run_iteration()
            except Error:
                connection.close()
