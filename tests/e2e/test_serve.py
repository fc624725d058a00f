"""`mirrordeck serve`, with concurrent users and a killed worker."""

import re
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from replication.common.runtime.names import PROCESS_NAMES
from tests.support.harness import DESTINATION, PAIR_KEY, REVERSE, SOURCE, STOP, get_accepted_calls
from tests.support.http_session import HttpSession
from tests.support.installation import wait_until


def submit_promotes_concurrently(operators, approver):
    """Each operator submits four times at once, and every one of those is approved at once."""
    tabs = [(session, session.open_confirmation_page(PAIR_KEY, f"serve:{DESTINATION}")) for session in operators]
    with ThreadPoolExecutor(8) as pool:
        request_pages = list(
            pool.map(lambda tab: tab[0].post(tab[1], reason="Outage", confirmation=DESTINATION.short_name), tabs * 4)
        )
        assert len({request.url for request in request_pages}) == len(operators)
        forms = [approver.get(request.url) for request in request_pages]
        list(pool.map(lambda form: approver.post(form, f"{form.url}approve/"), forms))


@pytest.mark.parametrize("stack", ["embedded", "postgresql-redis"])
def test_concurrent_requests_create_one_job_and_killed_worker_sends_one_reverse(installation, cloud, stack):
    if stack != "embedded":
        installation.use_postgres_and_redis()
    installation.create_users()
    server = installation.serve()
    operator, second_operator, approver = (
        HttpSession(installation, role) for role in ("operator", "operator", "approver")
    )
    operator.wait_for_text("/pairs/", PAIR_KEY)

    submit_promotes_concurrently([operator, second_operator], approver)
    (promote_job_path,) = re.findall(r'href="(/jobs/\d+/)"', operator.get("/jobs/").text)
    operator.wait_for_text(promote_job_path, "What to do next")
    assert len(get_accepted_calls(cloud, STOP)) == 1
    cloud.write(DESTINATION, "after the promote")

    get_children = psutil.Process(server.pid).children
    (worker,) = [child for child in get_children() if "jobs" in child.cmdline()]
    cloud.inject(REVERSE, "hold_reply")
    job_url = approver.approve_request(
        operator.submit_request(PAIR_KEY, f"protect:{DESTINATION}", SOURCE.short_name)
    ).url
    wait_until(lambda: get_accepted_calls(cloud, REVERSE))
    worker.suspend()  # so that `serve` does not replace it before the page is read
    assert "Sending reverseDirection" in operator.get(job_url).text
    worker.kill()

    operator.wait_for_text(job_url, "What to do next")
    (reverse_call,) = [call for call in cloud.calls if call.method == REVERSE]
    assert reverse_call.operation in operator.get(job_url).text
    assert cloud.contents(SOURCE) == cloud.contents(DESTINATION) == ["after the promote"]
    assert len(get_children()) == 2 * len(PROCESS_NAMES)  # each has a watchdog
    descendants = get_children(recursive=True)

    server.terminate()
    assert server.wait(30) == 0
    assert [str(process) for process in descendants if process.is_running()] == []
    assert installation.run_command("verify").returncode == 0
    installation.assert_no_traceback()
