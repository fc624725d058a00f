"""The entry point of `make bench`."""

import argparse
import os
import sys
import tempfile
import time
from importlib import import_module

from benchmarks.remote import set_up_django
from benchmarks.report import Report

DEFAULT_PARTS = ["polling", "promote", "quota", "pages", "commands"]
OPTIONAL_PARTS = ["audit", "history"]
STACKS = ["postgresql", "embedded"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Exits 1 if a target is missed.")
parts_help = f"{', '.join(DEFAULT_PARTS)}; only if named: {', '.join(OPTIONAL_PARTS)}"
parser.add_argument("parts", nargs="*", metavar="PART", choices=DEFAULT_PARTS + OPTIONAL_PARTS, help=parts_help)
parser.add_argument("--stack", choices=STACKS, help="only this one; postgresql includes Redis")
options = parser.parse_args()

report = Report()
start_time = time.monotonic()
for name in [name for name in os.environ if name.startswith("MIRRORDECK_")]:
    del os.environ[name]
os.environ["GRPC_VERBOSITY"] = "ERROR"
with tempfile.TemporaryDirectory() as data_directory:
    # This process only imports the models. Each deployment queries them in a process of its own.
    set_up_django({"MIRRORDECK_DATA_DIR": data_directory, "DATABASE_URL": "", "REDIS_URL": ""})
    for part in options.parts or DEFAULT_PARTS:
        import_module(f"benchmarks.{part}").run_benchmark(report, [options.stack] if options.stack else STACKS)
minutes = (time.monotonic() - start_time) / 60
print(f"\n{report.met_count} targets met and {len(report.missed_targets)} missed, in {minutes:.1f} minutes.")
print(*report.missed_targets, sep="\n")
sys.exit(bool(report.missed_targets))
