"""Commands and downloads, at a typical size and at ten times that."""

import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.dataset import BenchmarkDataset, DatasetSize, create_datasets
from benchmarks.deployment import Cost
from benchmarks.emulator import MEASURED_BEHAVIOUR
from benchmarks.http_client import HttpClient
from benchmarks.probes import reset_call_budget, wait_until
from benchmarks.report import Report
from benchmarks.urls import get_paths_by_name
from tests.support.installation import ROOT, Installation

TYPICAL = DatasetSize(300, 3, (30,), 10_000)
TENFOLD = DatasetSize(3000, 30, (300,), 100_000)
_PLAN_BYTES_PER_PAIR = 50_000_000 // TENFOLD.pair_count
_SAMPLE_PLAN = Path(ROOT, "tests/terraform/plans/resumes-after-promote.json")


def run_benchmark(report: Report, stacks: Sequence[str]) -> None:
    report_demo_startup(report)
    with create_datasets(stacks, [TYPICAL, TENFOLD]) as datasets_by_stack:
        costs_by_stack = {
            stack: (dict(_measure_commands(typical, TYPICAL)), dict(_measure_commands(tenfold, TENFOLD)))
            for stack, (typical, tenfold) in datasets_by_stack.items()
        }
    for stack, (typical_costs, tenfold_costs) in costs_by_stack.items():
        report.print_heading(f"Commands and downloads, {stack}: with {TYPICAL}, and with {TENFOLD}")
        for label, typical_cost in typical_costs.items():
            tenfold_cost = tenfold_costs[label]
            targets = {
                "time at most 10×": tenfold_cost.seconds <= 10 * typical_cost.seconds,
                "memory at most 10×": tenfold_cost.megabytes <= 10 * typical_cost.megabytes,
            }
            report.check_targets(label, f"{typical_cost}; {tenfold_cost}", targets)


def report_demo_startup(report: Report) -> None:
    # The demo starts its own emulator, and never calls this address.
    with (
        tempfile.TemporaryDirectory() as directory,
        Installation(Path(directory), f"unix:{directory}/none") as installation,
    ):
        client = HttpClient(installation.url)
        start_time = time.perf_counter()
        installation.start_command("demo")
        client.wait_for_server()
        first_page_seconds = time.perf_counter() - start_time
        client.sign_in("operator", "demo")
        wait_until(lambda: "orders-db" in client.get("/pairs/?q=orders").text)
        pair_list_seconds = time.perf_counter() - start_time
    report.print_heading("The demo")
    report.print_result("demo, until the first page", f"{first_page_seconds:.2f} s")
    report.print_result("  until a signed-in user sees pairs", f"{pair_list_seconds:.2f} s")


def measure_downloads(dataset: BenchmarkDataset, sample_count: int = 1) -> Iterator[tuple[str, Cost]]:
    """Yield each download's label, and the cost of its sample with the median time."""
    csv_paths = {f"{name} as CSV": f"/{name}/?format=csv" for name in ("pairs", "volumes")}
    for name, path in (get_paths_by_name(dataset.failovers[0]) | csv_paths).items():
        if first_cost := _measure_download(dataset, path):
            costs = [first_cost, *filter(None, (_measure_download(dataset, path) for _ in range(sample_count - 1)))]
            yield f"Download {name}", sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]


def measure_verification(dataset: BenchmarkDataset) -> Iterator[tuple[str, Cost]]:
    deployment = dataset.deployment
    yield "verify", deployment.run_command("verify")
    yield "evidence, of the whole log", deployment.run_command("evidence", "--since", "2020-01-01")
    evidence_path = deployment.output_path.rename(deployment.directory / "evidence.jsonl")
    yield "key", deployment.run_command("key")
    public_key = deployment.output_path.read_text().strip()
    yield "verify FILE", deployment.run_command("verify", evidence_path, "--key", public_key)


def _measure_commands(dataset: BenchmarkDataset, size: DatasetSize) -> Iterator[tuple[str, Cost]]:
    deployment = dataset.deployment
    run_command = deployment.run_command
    yield "advance, a promote of a tenth, with no latency", dataset.advance_cost
    yield from measure_downloads(dataset, sample_count=3)
    yield from measure_verification(dataset)
    dataset.emulator.set_behaviour(MEASURED_BEHAVIOUR)
    deployment.run_probe(reset_call_budget)
    yield "poll", run_command("poll")
    yield "doctor, with a region down", run_command("doctor", expected_status=1)
    yield "runbook", run_command("runbook")
    yield "adduser", run_command("adduser", "viewer", "--role", "viewer")
    yield "resetuser", run_command("resetuser", "viewer")
    yield "backup", run_command("backup", deployment.directory / "backup")

    client_env = {"MIRRORDECK_URL": deployment.url, "MIRRORDECK_TOKEN": dataset.token}
    volume_name = dataset.failovers[0].volume_name
    yield "request --preview", run_command("request", "promote", "--keep", volume_name, "--preview", env=client_env)
    plan_path = deployment.directory / "plan.json"
    _write_terraform_plan(plan_path, size.pair_count * _PLAN_BYTES_PER_PAIR)
    yield "tfcheck, 5 and 50 MB", run_command("tfcheck", plan_path, expected_status=1)
    yield "  asking the server too", run_command("tfcheck", plan_path, expected_status=1, env=client_env)

    deployment.stop_server()
    yield "serve, until the first page", Cost(deployment.start_server(), deployment.get_max_process_megabytes())
    deployment.stop_server()


def _measure_download(dataset: BenchmarkDataset, path: str) -> Cost | None:
    """Return None if `path` is not a download. The memory is that of the largest web process."""
    start_time = time.perf_counter()
    megabytes = 0.0
    with dataset.operator.session.get(dataset.deployment.url + path, stream=True, allow_redirects=False) as response:
        if "Content-Disposition" not in response.headers:
            return None
        for _ in response.iter_content(10_000_000):
            megabytes = max(megabytes, dataset.deployment.get_max_process_megabytes())
    return Cost(time.perf_counter() - start_time, megabytes)


def _write_terraform_plan(path: Path, byte_count: int) -> None:
    """Write real Terraform's plan for one pair, with its resources repeated under other names."""
    text = _SAMPLE_PLAN.read_text()
    copy_count = byte_count // len(text) + 1
    plan, *other_plans = (json.loads(text.replace("orders", f"orders_{index}")) for index in range(copy_count))
    for other_plan in other_plans:
        _concatenate_lists(plan, other_plan)
    path.write_text(json.dumps(plan, separators=(",", ":")))


def _concatenate_lists(target: object, source: object) -> None:
    """Append each list in the JSON value `source` to the list at the same path in `target`."""
    if isinstance(target, dict) and isinstance(source, dict):
        for key in target.keys() & source.keys():
            _concatenate_lists(target[key], source[key])
    elif isinstance(target, list) and isinstance(source, list):
        target += source
