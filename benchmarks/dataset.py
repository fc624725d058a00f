"""A deployment with a year of history, in the middle of an outage."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle
from urllib.parse import urlsplit

from requests import Response

from benchmarks.deployment import Cost, Deployment, create_deployment
from benchmarks.emulator import RemoteEmulator, start_emulator
from benchmarks.fleets import APPS, OTHER_LOCATIONS, OUTAGE_LOCATION, add_pairs, build_project_ids
from benchmarks.http_client import HttpClient, extract_match
from benchmarks.probes import create_api_token, extend_freshness, poll_all_pairs, wait_for_job
from benchmarks.seeding import create_label_group, seed_audit_log, seed_lag_history
from replication.emulator.cloud import Cloud
from replication.emulator.names import ResourcePath


@dataclass(frozen=True)
class DatasetSize:
    pair_count: int
    project_count: int
    # One `FailoverFixture` per element.
    failover_pair_counts: tuple[int, ...]
    audit_entry_count: int
    # One open drill per element.
    drill_pair_counts: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"{self.pair_count:,} pairs and {self.audit_entry_count:,} audit entries"


@dataclass(frozen=True)
class FailoverFixture:
    """A group that a job has promoted, with a pending request and a draft to promote it again."""

    group_id: int
    job_id: str
    request_id: str
    draft_id: str
    # One of its pairs, and that pair's promoted volume.
    pair_key: str
    volume_name: str


@dataclass(frozen=True)
class BenchmarkDataset:
    deployment: Deployment
    emulator: RemoteEmulator
    operator: HttpClient
    token: str
    failovers: list[FailoverFixture]
    # Each drill has had its resume checks.
    drill_job_ids: list[str]
    # Of running the last failover's job with `mirrordeck advance`.
    advance_cost: Cost


def _get_object_id(page: Response) -> str:
    """Return the second segment of the page's path, as in `/jobs/7/`."""
    return urlsplit(page.url).path.split("/")[2]


def _approve_request(deployment: Deployment, request_page: Response) -> Response:
    approver = deployment.sign_in("approver")
    return approver.approve_request(approver.get(request_page.url))


def _create_failover_fixture(
    deployment: Deployment, operator: HttpClient, batch: str, volume_name: str
) -> tuple[FailoverFixture, Cost]:
    filters = f"q=batch:{batch}"
    job_page = _approve_request(deployment, operator.submit_plan(operator.review_promote(filters)))
    advance_cost = deployment.run_command("advance")
    deployment.run_probe(wait_for_job)
    request_page = operator.submit_plan(operator.review_promote(filters))
    draft_page = operator.post(operator.review_promote(filters))
    fixture = FailoverFixture(
        group_id=deployment.run_probe(create_label_group, f"batch={batch}"),
        job_id=_get_object_id(job_page),
        request_id=_get_object_id(request_page),
        draft_id=_get_object_id(draft_page),
        pair_key=extract_match(operator.get(f"/pairs/?q={volume_name}"), r'href="/pairs/(\w+)/"'),
        volume_name=volume_name,
    )
    return fixture, advance_cost


def _add_drill_pairs(emulator: RemoteEmulator, project_ids: Sequence[str], pair_count: int, batch: str) -> None:
    """Use one route, because a plan cannot keep volumes in a location where it overwrites others."""
    for index, project_id in zip(range(pair_count), cycle(project_ids)):
        name = f"rehearsal-exports-{batch}{index:05}"
        source, destination = (ResourcePath(project_id, location, name).volume_name for location in OTHER_LOCATIONS[:2])
        emulator(Cloud.add_pair, source, destination, labels={"batch": batch})


def _start_drill(deployment: Deployment, operator: HttpClient, batch: str) -> str:
    """Start a drill of the pairs labelled `batch`, run its resume checks, and return its job id."""
    review_page = operator.review_drill(f"q=batch:{batch}")
    job_page = _approve_request(deployment, operator.submit_plan(review_page))
    deployment.run_command("advance")
    operator.run_drill_resume_checks(job_page)
    return _get_object_id(job_page)


@contextmanager
def create_dataset(stack: str, size: DatasetSize) -> Iterator[BenchmarkDataset]:
    """Only the web server runs. A tenth of the pairs outside the outage and the drills are late or stopped."""
    with start_emulator() as emulator:
        project_ids = build_project_ids(size.project_count)
        other_pair_count = size.pair_count - sum(size.failover_pair_counts + size.drill_pair_counts)
        emulator(add_pairs, project_ids, other_pair_count=other_pair_count, has_unhealthy_pairs=True)
        drill_sizes_by_batch = dict(zip("efg", size.drill_pair_counts, strict=False))
        for batch, pair_count in drill_sizes_by_batch.items():
            _add_drill_pairs(emulator, project_ids, pair_count, batch)
        volumes_by_batch = {
            batch: emulator(add_pairs, project_ids, outage_pair_count=pair_count, batch=batch)[0]
            for batch, pair_count in zip("bcd", size.failover_pair_counts, strict=False)
        }
        with create_deployment(stack, emulator, project_ids) as deployment:
            deployment.run_probe(poll_all_pairs)
            deployment.run_probe(seed_audit_log, size.audit_entry_count)
            deployment.run_probe(seed_lag_history)
            deployment.start_server(only_web=True)
            emulator(Cloud.take_down, OUTAGE_LOCATION)
            operator = deployment.sign_in("operator")
            failovers = []
            for batch, volume_name in volumes_by_batch.items():
                failover, advance_cost = _create_failover_fixture(deployment, operator, batch, volume_name)
                failovers.append(failover)
            drill_job_ids = [_start_drill(deployment, operator, batch) for batch in drill_sizes_by_batch]
            for app in APPS:
                deployment.run_probe(create_label_group, f"app={app}")
            deployment.run_probe(poll_all_pairs)
            deployment.run_probe(extend_freshness)
            token = deployment.run_probe(create_api_token)
            yield BenchmarkDataset(deployment, emulator, operator, token, failovers, drill_job_ids, advance_cost)


@contextmanager
def create_datasets(stacks: Sequence[str], sizes: Sequence[DatasetSize]) -> Iterator[dict[str, list[BenchmarkDataset]]]:
    """Yield one dataset per size, by stack. Seeding takes minutes and is not timed, so it runs concurrently."""
    with ExitStack() as exit_stack:
        with ThreadPoolExecutor(len(stacks) * len(sizes)) as pool:
            futures_by_stack = {
                stack: [pool.submit(exit_stack.enter_context, create_dataset(stack, size)) for size in sizes]
                for stack in stacks
            }
        yield {stack: [future.result() for future in futures] for stack, futures in futures_by_stack.items()}
