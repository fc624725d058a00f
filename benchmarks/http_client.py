"""An HTTP client that uses the pages, and simulated browser tabs."""

import html
import random
import re
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Self
from urllib.parse import urljoin

import requests

from benchmarks.probes import wait_until

_REFRESH_PATTERN = r'id="([\w-]+)" hx-get="([^"]+)" hx-trigger="every (\d+)s"'


def extract_match(page: requests.Response, pattern: str) -> str:
    """Return the unescaped group of the first match of `pattern` in `page`."""
    return html.unescape(re.findall(pattern, page.text)[0])


class HttpClient:
    """Raises `requests.HTTPError` for any error status."""

    def __init__(self, url: str) -> None:
        self._url = url
        self.session = requests.Session()
        self.session.trust_env = False
        # Otherwise the server may close an idle connection just as it is reused.
        self.session.headers["Connection"] = "close"

    def wait_for_server(self) -> None:
        def is_serving() -> bool:
            with suppress(requests.ConnectionError):
                return self.get("/sign-in/").ok
            return False

        wait_until(is_serving, timeout_seconds=120)

    def sign_in(self, username: str, password: str) -> Self:
        assert self.post(self.get("/sign-in/"), username=username, password=password).url == f"{self._url}/"
        return self

    def open_tab(self) -> HttpClient:
        tab = HttpClient(self._url)
        tab.session.cookies.update(self.session.cookies)
        return tab

    def get(self, path: str, **headers: str) -> requests.Response:
        response = self.session.get(urljoin(self._url, path), headers=headers, timeout=300)
        response.raise_for_status()
        return response

    def post(self, page: requests.Response, path: str = "", **fields: str) -> requests.Response:
        """Post `fields` and the hidden fields of `page` to `path`, which is relative to that page."""
        hidden_fields = dict(re.findall(r'name="(csrfmiddlewaretoken|digest)" value="([^"]*)"', page.text))
        response = self.session.post(urljoin(page.url, path), hidden_fields | fields, timeout=300)
        response.raise_for_status()
        return response

    def review_location_failover(self, source_location: str) -> requests.Response:
        """Go from the topology's button through the checks, and return the review page."""
        checks_page = self.post(self.get("/status/"), "/select/location/", source=source_location)
        return self._accept_checks(checks_page, force="on")

    def review_promote(self, filters: str) -> requests.Response:
        """Return the review page of a promote of the pairs that match the query string `filters`."""
        return self._accept_checks(self._choose_action(filters, goal="serve"), force="on")

    def review_drill(self, filters: str) -> requests.Response:
        return self._accept_checks(self._choose_action(filters, goal="test"))

    def submit_plan(self, review_page: requests.Response) -> requests.Response:
        """Accept the review, confirm it, and return the request's page."""
        confirm_page = self.post(review_page)
        confirmation_text = extract_match(confirm_page, r'id="phrase">(.*?)<')
        request_page = self.post(confirm_page, reason="Benchmark", confirmation=confirmation_text)
        assert "/requests/" in request_page.url, request_page.text
        return request_page

    def approve_request(self, request_page: requests.Response) -> requests.Response:
        """Approve on `request_page`, as this client fetched it, and return the job's page."""
        return self.post(request_page, "approve/")

    def run_drill_resume_checks(self, job_page: requests.Response) -> None:
        end_page = self.post(self.get("/status/"), f"{job_page.url}end-drill/checks/")
        assert end_page.url.endswith("/end-drill/"), end_page.text

    def _choose_action(self, filters: str, *, goal: str) -> requests.Response:
        action_page = self.post(self.get("/status/"), f"/select/filter/?{filters}")
        return self.post(action_page, intent=extract_match(action_page, rf'value="({goal}:\w+)"'))

    def _accept_checks(self, checks_page: requests.Response, **fields: str) -> requests.Response:
        review_page = self.post(checks_page, **fields)
        assert review_page.url.endswith("/review/"), review_page.text
        return review_page


@contextmanager
def simulate_tabs(client: HttpClient, paths: Sequence[str], fetch_seconds: list[float]) -> Iterator[None]:
    """Keep one tab open per path, which refreshes as its page specifies. Append each duration to `fetch_seconds`."""
    is_closed = threading.Event()
    rng = random.Random(1)

    def refresh_element(element_id: str, path: str, interval_seconds: int, delay_seconds: float) -> None:
        tab = client.open_tab()
        due_time = time.monotonic() + delay_seconds
        while not is_closed.wait(due_time - time.monotonic()):
            start_time = time.perf_counter()
            tab.get(path, **{"HX-Request": "true", "HX-Trigger": element_id})
            fetch_seconds.append(time.perf_counter() - start_time)
            due_time = max(due_time + interval_seconds, time.monotonic())

    timers_by_path = {path: re.findall(_REFRESH_PATTERN, client.get(path).text) for path in set(paths)}
    assert all(len(timers) == 2 for timers in timers_by_path.values()), "Expected the page's and the status bar's timer"
    with ThreadPoolExecutor(max(2 * len(paths), 1)) as pool:
        futures = [
            pool.submit(refresh_element, element_id, html.unescape(url), int(interval), rng.uniform(0, int(interval)))
            for path in paths
            for element_id, url, interval in timers_by_path[path]
        ]
        try:
            yield
        finally:
            is_closed.set()
        for future in futures:
            future.result()
