"""The paths to measure. They come from the URL table, so a new page is included automatically."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from django.urls import URLPattern, URLResolver, get_resolver, reverse

from benchmarks.dataset import FailoverFixture
from benchmarks.fleets import build_project_ids

_NAMES_WITH_VARIANTS = {"draft-intent", "draft-checks", "draft-review", "draft-confirm", "api", "end-drill"}
# These redirect to another server.
_SINGLE_SIGN_ON_NAMES = {"sso", "sso-callback"}

# A hundred pairs leave these lists nearly empty. Each is compared with one that shows as many rows as the large one.
FULL_PAGE_PATHS = {
    "/pairs/?q=payroll": "/pairs/?q=bench",
    "/pairs/?q=tier:1+exports": "/pairs/?q=batch:b+bench",
    "/pairs/?health=critical": "/pairs/?health=stopped",
    "volumes": "/volumes/?replicated=on",
    "/api/v1/pairs?q=payroll": "/api/v1/pairs?q=bench",
}


def _iterate_patterns(resolver: URLResolver) -> Iterator[URLPattern]:
    for pattern in resolver.url_patterns:
        yield from _iterate_patterns(pattern) if isinstance(pattern, URLResolver) else [pattern]


def _get_object_id(url_name: str, failover: FailoverFixture) -> str | int:
    if "draft" in url_name and "group" not in url_name:
        return failover.draft_id
    if "request" in url_name:
        return failover.request_id
    if "job" in url_name or url_name == "mounts":
        return failover.job_id
    return failover.group_id if "group" in url_name else 1


def _iterate_url_table_paths(failover: FailoverFixture) -> Iterator[tuple[str, str]]:
    for pattern in _iterate_patterns(get_resolver()):
        name = str(pattern.name)
        if name not in _NAMES_WITH_VARIANTS | _SINGLE_SIGN_ON_NAMES:
            values = {"key": failover.pair_key, "id": _get_object_id(name, failover), "service": "webhook"}
            parameters = pattern.pattern.regex.groupindex
            yield name, reverse(name, kwargs={parameter: values[parameter] for parameter in parameters})


def _iterate_variant_paths(failover: FailoverFixture) -> Iterator[tuple[str, str]]:
    now = datetime.now(UTC)
    values = {
        "group": failover.group_id,
        "job": failover.job_id,
        "request": failover.request_id,
        "draft": failover.draft_id,
        "pair": failover.pair_key,
        "volume": failover.volume_name,
        "project": build_project_ids(1)[0],
        "early": f"{now - timedelta(days=300):%F}",
        "late": f"{now - timedelta(days=20):%F}",
    }
    for path in (
        "/pairs/?q=payroll",
        "/pairs/?q=tier:1+exports",
        "/pairs/?q={volume}",
        "/pairs/?q=nothing-like-it",
        "/pairs/?health=critical",
        "/pairs/?problem=stopped",
        "/pairs/?page=999",
        "/pairs/{pair}/?range=month",
        "/volumes/?replicated=on&q=ledger",
        "/attention/changes/?since=30+d",
        *(f"/drafts/{{draft}}/{stage}/" for stage in ("intent", "checks", "review", "confirm")),
        "/audit/?person=(Mirrordeck)&outcome=approved",
        "/audit/?project={project}&action=promote",
        "/audit/?pair={pair}&outcome=failed",
        "/audit/?volume=us-&kind=jobs",
        "/audit/?ticket=CHG-12",
        "/audit/?since={early}&until={late}&kind=jobs",
        "/audit/report/?since={early}&until={late}",
        *(f"/api/v1/{name}" for name in ("pairs", "groups", "readiness", "requests", "jobs", "audit")),
        "/api/v1/pairs?q=payroll",
        "/api/v1/pairs/{pair}",
        "/api/v1/groups/{group}",
        "/api/v1/requests/{request}",
        "/api/v1/jobs/{job}",
        "/api/v1/jobs/{job}/pairs",
        "/api/v1/audit?project={project}&kind=jobs",
    ):
        yield path, path.format_map(values)


def get_paths_by_name(failover: FailoverFixture) -> dict[str, str]:
    """Return paths by a name that does not depend on `failover`. Some are downloads, and some accept only POST."""
    return dict([*_iterate_url_table_paths(failover), *_iterate_variant_paths(failover)])


def get_drill_paths(job_id: str) -> dict[str, str]:
    paths = ("/jobs/{drill}/", "/jobs/{drill}/end-drill/", "/jobs/{drill}/report/")
    return {path: path.format(drill=job_id) for path in paths}
