"""Uses the pages of a real installation over HTTP."""

import re
import time
from urllib.parse import urljoin

import requests

from tests.support.installation import wait_until


class HttpSession:
    """A signed-in user. Any error status raises `requests.HTTPError`."""

    def __init__(self, installation, role):
        self.url = installation.url
        self.session = requests.Session()
        self.max_response_seconds = 0
        self.session.trust_env = False
        self.session.headers["Connection"] = "close"  # or the server may close an idle one just as it is reused
        self.post(self.get("/sign-in/"), username=role, password="secret")

    def get(self, path):
        return self._request("GET", path)

    def post(self, page, path="", **form):
        hidden = dict(re.findall(r'name="(csrfmiddlewaretoken|digest)" value="([^"]*)"', page.text))
        return self._request("POST", path or page.url, data=hidden | form)

    def wait_for_text(self, path, text):
        wait_until(lambda: text in self.get(path).text)

    def open_confirmation_page(self, key, intent):
        page = self.post(self.get(f"/pairs/{key}/"), f"/pairs/{key}/draft/")
        for _ in range(3):
            page = self.post(page, intent=intent)
        return page

    def submit_request(self, key, intent, confirmation_text):
        return self.post(self.open_confirmation_page(key, intent), reason="Outage", confirmation=confirmation_text).url

    def approve_request(self, request):
        return self.post(self.get(request), f"{request}approve/")

    def _request(self, method, path, **options):
        start_time = time.monotonic()
        response = self.session.request(method, urljoin(self.url, path), timeout=60, **options)
        self.max_response_seconds = max(self.max_response_seconds, time.monotonic() - start_time)
        response.raise_for_status()
        return response
