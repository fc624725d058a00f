"""Drive an upgraded installation through its pages, its API and its commands."""

from io import StringIO

from django.core.management import call_command
from django.test import Client

from tests.upgrade.internals import run_due_steps, run_periodic_tasks

TICK_SECONDS = 10


def get_source(pair_name):
    return f"projects/shop/locations/us-east4/volumes/{pair_name}"


def get_destination(pair_name):
    return f"projects/shop/locations/us-central1/volumes/{pair_name}"


class UpgradedInstallation:
    def __init__(self, manifest, emulator, clock):
        self.manifest = manifest
        self.request_ids = manifest["request_ids"]
        self.emulator = emulator
        self._clock = clock
        self._elapsed_seconds = 0

    def resume_session(self, username):
        """Return a client with the session cookie that release 0.1.0 issued to `username`."""
        client = Client()
        client.cookies[self.manifest["session_cookie_name"]] = self.manifest["sessions"][username]
        return client

    def sign_in(self, username):
        client = Client()
        response = client.post("/sign-in/", {"username": username, "password": self.manifest["password"]})
        assert response.status_code == 302, f"Sign-in as {username} returned {response.status_code}"
        return client

    def create_api_client(self, token_name="token"):
        return Client(headers={"Authorization": f"Bearer {self.manifest[token_name]}"})

    def fetch_json(self, path, token_name="token"):
        response = self.create_api_client(token_name).get(f"/api/v1/{path}")
        assert response.status_code == 200, response.text
        return response.json()

    def fetch_job_statuses(self):
        return {job["id"]: job["status"] for job in self.fetch_json("jobs?limit=100")["items"]}

    def fetch_new_audit_events(self):
        """Return the event of each audit entry that was written after the upgrade."""
        page = self.fetch_json(f"audit?after={self.manifest['audit_entry_count']}&limit=500", "audit_token")
        assert not page["next"], "The new audit entries exceed one page"
        return [entry["event"] for entry in page["items"]]

    def run_command(self, name, *arguments):
        output = StringIO()
        call_command(name, *arguments, stdout=output)
        return output.getvalue()

    def run_workers(self, seconds=TICK_SECONDS):
        """Run the scheduled tasks and the due steps every `TICK_SECONDS`, and advance the clock by `seconds`."""
        for _ in range(seconds // TICK_SECONDS):
            run_periodic_tasks(elapsed_seconds=self._elapsed_seconds, interval_seconds=TICK_SECONDS)
            run_due_steps()
            self._clock.shift(TICK_SECONDS)
            self._elapsed_seconds += TICK_SECONDS
