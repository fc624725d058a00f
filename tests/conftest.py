import gc
import itertools
import os
import shutil
from datetime import UTC, datetime

import pytest
import time_machine
from django.db import connection, connections
from hypothesis import settings as hypothesis_settings
from playwright.sync_api import sync_playwright

from dashboard.garbage_collection import configure_garbage_collector
from replication.audit.checkpoint_store import rewrite_origin_file
from replication.common.runtime.models import Heartbeat
from replication.emulator.cloud import Cloud
from replication.emulator.server import Server
from replication.plans.models import load_stored_plan
from tests.support.browser import BrowserSession
from tests.support.harness import AppHarness, build_single_pair_cloud, seed_database
from tests.support.live_server import run_live_server
from tests.support.snapshot import InstallationSnapshot

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

pytest_plugins = ["tests.support.strict_templates"]

# Hours away from any daily transfer.
START_TIME = datetime(2027, 3, 1, 6, tzinfo=UTC)
# The first uses far less CPU.
_CHROMIUM_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_SLOW_FIXTURES = {"chromium", "open_browser", "installation", "upgraded"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that use a browser, real processes or an upgraded database as slow."""
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Exclude the imported modules from garbage collection, which would otherwise traverse Django and the SDKs."""
    configure_garbage_collector()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Report a skipped test as failed if the environment variable `NO_SKIPS` is set."""
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"NO_SKIPS is set. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def emulator_server():
    with Server(Cloud()) as server:
        yield server


@pytest.fixture(autouse=True)
def _isolate_settings(settings, emulator_server, tmp_path):
    settings.EMULATOR_HOST = emulator_server.grpc_address
    settings.DATA_DIR = tmp_path


@pytest.fixture
def clock(monkeypatch):
    """Freeze the clock at `START_TIME`. gRPC deadlines stay on the real clock.

    It advances when a test shifts it, and by 1 microsecond per read, so no result depends on the machine's speed.
    """
    get_real_time = time_machine.escape_hatch.time.time
    monkeypatch.setattr("grpc._channel._deadline", lambda timeout: timeout and get_real_time() + timeout)
    with time_machine.travel(START_TIME, tick=False) as traveller:
        get_frozen_time_ns = traveller.time_ns
        elapsed_ns = itertools.count(step=1000)
        traveller.time_ns = lambda: get_frozen_time_ns() + next(elapsed_ns)
        yield traveller


@pytest.fixture(scope="session")
def _snapshots():
    """The snapshots "empty" and "seeded", which the first test that uses `harness` takes."""
    return {}


@pytest.fixture(autouse=True)
def _load_seeded_snapshot(request, _isolate_settings, _snapshots, settings, emulator_server, django_db_blocker):
    """Prepare `harness` before pytest-django opens the test's transaction, and yield whether the database is seeded.

    Seeding takes 0.1 s, so on SQLite it runs once, and later tests start from a snapshot.
    """
    if "harness" not in request.fixturenames:
        yield False
        return
    request.getfixturevalue("django_db_setup")
    request.getfixturevalue("clock")
    settings.PROJECTS = ["shop"]
    with time_machine.travel(START_TIME, tick=False):  # so that every test's emulator has the state that was polled
        emulator_server.cloud = build_single_pair_cloud()
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        yield False
        return
    with django_db_blocker.unblock():
        if not _snapshots:
            empty_snapshot = InstallationSnapshot.take()
            seed_database()
            _snapshots.update(empty=empty_snapshot, seeded=InstallationSnapshot.take())
        _snapshots["seeded"].restore_database()
        _snapshots["seeded"].restore_data_directory()
        rewrite_origin_file()  # otherwise the copied directory is detected as a restored backup
    yield True
    with django_db_blocker.unblock():
        _snapshots["empty"].restore_database()


@pytest.fixture
def harness(_load_seeded_snapshot, db, emulator_server, clock):
    """The application with one user per role, and one polled pair that replicates `SOURCE` to `DESTINATION`."""
    if not _load_seeded_snapshot:
        seed_database()
    load_stored_plan.cache_clear()
    clock.shift(0.1)  # past every timestamp in the snapshot
    return AppHarness(emulator_server.cloud, clock)


@pytest.fixture
def chromium():
    executable_path = next(filter(None, map(shutil.which, _CHROMIUM_NAMES)), None)
    if not executable_path:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        # No host name resolves, so the browser can reach only loopback.
        browser = playwright.chromium.launch(
            executable_path=executable_path, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )
        yield browser
        browser.close()


@pytest.fixture
def open_browser(harness, settings, monkeypatch, request):
    """`open_browser(role, path)` returns a signed-in `BrowserSession`, served from the test's own transaction."""
    settings.ALLOWED_HOSTS = ["testserver", "127.0.0.1"]
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    database = connections["default"]
    browser = request.getfixturevalue("chromium")
    connections["default"] = database  # otherwise Playwright's event loop gets a connection of its own

    def open_session(role, path="/", **device):
        Heartbeat.objects.update(received_at=datetime.now(UTC))
        session = BrowserSession(browser, url, None, **device)
        cookie = harness.create_client(role).cookies[settings.SESSION_COOKIE_NAME]
        session.page.context.add_cookies([{"name": cookie.key, "value": cookie.value, "url": url}])
        session.open_path(path)
        return session

    with run_live_server(database) as url:
        yield open_session
