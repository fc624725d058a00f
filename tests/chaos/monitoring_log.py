"""What Cloud Monitoring returned to the product, parsed from the emulator's responses."""

from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC


class MonitoringLog:
    def __init__(self, volumes):
        self._volumes = volumes
        self._captures = []
        # By volume: the end time of each sample with writes that a completed poll has received.
        self.polled_write_samples = defaultdict(set)

    @contextmanager
    def capture_samples(self):
        """Yield the samples that are returned in this context: by volume and end time, whether each has writes."""
        self._captures.append(samples := defaultdict(dict))
        try:
            yield samples
        finally:
            self._captures.pop()

    def record_response(self, response):
        for series in response.time_series if self._captures else ():
            label_values = set(series.resource.labels.values())
            (volume,) = (v for v in self._volumes if v in label_values or {v.location, v.id} <= label_values)
            for point in series.points:
                self._captures[-1][volume][point.interval.end_time.ToDatetime(UTC)] = point.value.int64_value > 0

    def record_poll(self, samples):
        for volume, has_writes_by_end_time in samples.items():
            self.polled_write_samples[volume].update(end for end, value in has_writes_by_end_time.items() if value)
