"""Decoding stored JSON never drops what it does not know."""

from copy import deepcopy

import msgspec
import pytest

from replication.common.serialization import StoredFormatError, to_json_value
from replication.groups.models import Group
from replication.inventory.models.pairs import Pair
from replication.inventory.selectors.pairs import get_pair_states
from replication.plans.domain.plan_format import decode_plan
from replication.plans.models import FailoverRequest, load_stored_plan
from tests.support.harness import DESTINATION, PAIR_KEY, STOP


@pytest.fixture
def stored_plan(harness):
    harness.promote_and_write()
    return deepcopy(harness.submit_request("reverse-resume", DESTINATION).plan_json)


def test_current_plan_round_trips(stored_plan):
    assert to_json_value(decode_plan(stored_plan)) == stored_plan


@pytest.mark.parametrize("version", [0, 99, None])
def test_unknown_version_is_rejected(stored_plan, version):
    with pytest.raises(StoredFormatError, match="format version"):
        decode_plan(stored_plan | {"version": version})


def test_unknown_field_is_rejected_at_every_depth(stored_plan):
    stored_pair = stored_plan["pairs"][0]
    stored_objects = [
        stored_plan,
        stored_plan["waves"][0],
        stored_pair,
        stored_pair["findings"][0],
        stored_pair["data_loss"],
    ]
    stored_objects += [stored_plan["stages"][0], stored_plan["stages"][0]["steps"][0]]
    for stored in stored_objects:
        stored["renamed"] = True
        with pytest.raises(StoredFormatError, match=r"\brenamed\b"):
            decode_plan(stored_plan)
        del stored["renamed"]


def test_unknown_field_in_stored_wave_is_rejected():
    with pytest.raises(StoredFormatError, match="requires_manual_start"):
        _ = Group(waves_json=[{"name": "Database", "requires_manual_start": True}]).waves


def test_unknown_field_in_stored_call_is_rejected(harness):
    harness.commit_sending(harness.start_job("promote", DESTINATION))
    Pair.objects.update(in_flight_call=harness.get_pair_row().in_flight_call | {"is_promote": True})
    with pytest.raises(msgspec.ValidationError, match="unknown field `is_promote`"):
        get_pair_states([PAIR_KEY])


@pytest.mark.parametrize("edited_fields", [{"pair_keys": ["0" * 20]}, {"type_name": "unregistered"}], ids=str)
def test_job_is_cancelled_if_its_step_was_edited_in_stored_plan(harness, edited_fields):
    job = harness.start_job("promote", DESTINATION)
    edited_plan = deepcopy(job.request.plan_json)
    edited_plan["stages"][0]["steps"][0].update(edited_fields)
    FailoverRequest.objects.update(plan_json=edited_plan)
    load_stored_plan.cache_clear()  # as in a worker's own process
    harness.run_workers()
    assert harness.get_job_status(job) == "cancelled"
    assert harness.get_calls(STOP) == []
