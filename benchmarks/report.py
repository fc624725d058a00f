"""Prints measurements, and counts the targets that are met and missed."""

import math
from collections.abc import Collection


def compute_p95(samples: Collection[float]) -> float:
    """Return the 95th percentile, by nearest rank."""
    return sorted(samples)[math.ceil(0.95 * len(samples)) - 1]


class Report:
    def __init__(self) -> None:
        self.met_count = 0
        self.missed_targets: list[str] = []
        self._heading = ""

    def print_heading(self, heading: str) -> None:
        self._heading = heading
        print(f"\n== {heading}", flush=True)

    def print_result(self, label: str, result: str) -> None:
        print(f"{label:<59} {result}", flush=True)

    def check_targets(self, label: str, result: str, targets: dict[str, bool]) -> None:
        """Print `result`, and record `targets`, which maps each target's description to whether it is met."""
        missed_targets = [target for target, is_met in targets.items() if not is_met]
        self.met_count += len(targets) - len(missed_targets)
        self.missed_targets += [f"{self._heading}: {label.strip()}: {target}" for target in missed_targets]
        if missed_targets:
            status = f"MISSED: {', '.join(missed_targets)}"
        elif len(targets) == 1:
            status = f"met: {', '.join(targets)}"
        else:
            status = "met" if targets else ""
        self.print_result(label, f"{result:<64} {status}")
