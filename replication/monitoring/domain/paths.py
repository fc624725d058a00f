"""The paths of the pages that alert notifications link to. Sent notifications hold them, so they never change."""

from urllib.parse import urlencode

TOPOLOGY_PATH = "/"
PROBLEM_LIST_PATH = "/attention/"


def build_problem_pairs_path(problem_key: str) -> str:
    return f"/pairs/?{urlencode({'problem': problem_key})}"
