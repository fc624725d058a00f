from unittest.mock import Mock

import pytest

from replication.polling.services import scheduler


@pytest.fixture(autouse=True)
def _skip_assessments(_load_seeded_snapshot, monkeypatch, request):
    """The readiness assessment is half the cost of a poll, and the quick tests do not read it.

    The patch follows the seeding, because other directories share that snapshot.
    """
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(scheduler, "run_assessment", Mock())
