"""What an acknowledgement covers, and when it is rejected or ends."""

from datetime import timedelta

import pytest

from replication.inventory.models.pairs import Pair
from replication.monitoring.services.acknowledgements import acknowledge_problem
from tests.monitoring.helpers import SHORTEST_SCHEDULE, acknowledge_as_operator, get_problems, poll_after
from tests.support.assertions import raises_domain_error
from tests.support.harness import SOURCE


@pytest.mark.slow
def test_acknowledgement_does_not_cover_next_stop(harness):
    harness.pause_and_write()
    acknowledge_as_operator(harness, "stopped")
    poll_after(harness, minutes=7)
    assert get_problems()["stopped"].is_acknowledged
    assert harness.run_job("resume", SOURCE).status == "done"
    poll_after(harness, minutes=7)
    harness.pause_and_write()
    assert not get_problems()["stopped"].is_acknowledged


@pytest.mark.slow
def test_acknowledgement_has_owner_is_audited_and_expires(harness):
    harness.add_pairs("late", lag=1500, schedule=SHORTEST_SCHEDULE)
    client = harness.create_client("operator")
    form_data = {"problem": "late", "displayed_message": get_problems()["late"].message}
    page = client.post("/attention/acknowledge/", form_data | {"owner": " <b>DBAs ", "hours": 1}, follow=True).text
    assert "<strong>&lt;b&gt;DBAs</strong> has it until" in page
    assert "Every problem has an owner" in page
    client.post("/attention/acknowledge/end/", form_data)
    assert not get_problems()["late"].is_acknowledged
    assert harness.get_audit_events("problem.") == ["problem.acknowledged", "problem.released"]
    acknowledge_as_operator(harness, "late", hours=1)
    harness.simulate_downtime(minutes=61)
    harness.poll()
    assert not get_problems()["late"].is_acknowledged
    assert get_problems()["late"].acknowledgement is None


@pytest.mark.slow
def test_invalid_acknowledgement_form_has_field_error_and_keeps_submitted_values(harness):
    harness.add_pairs("late", lag=1500, schedule=SHORTEST_SCHEDULE)
    client = harness.create_client("operator")
    message = get_problems()["late"].message
    form_data = {"problem": "late", "displayed_message": message, "owner": "me", "hours": 8, "note": "INC-1"}
    for field_name, value, expected_code in (
        ("hours", "", "acknowledgement_invalid"),
        ("hours", "5", "invalid_choice"),
        ("owner", " ", "acknowledgement_invalid"),
    ):
        response = client.post("/attention/acknowledge/", form_data | {field_name: value})
        assert response.context["invalid_form"].has_error(field_name, expected_code)
        assert f'id="id_{field_name}_error"' in response.text
        assert 'value="INC-1"' in response.text
    assert '<option value="8" selected>' in response.text
    assert client.post("/attention/acknowledge/", form_data | {"problem": "stopped", "owner": ""}).url == "/attention/"
    assert get_problems()["late"].acknowledgement is None


@pytest.mark.slow
def test_acknowledgement_covers_fewer_pairs_but_not_a_different_pair(harness):
    (_, first_source, _), _ = harness.add_pairs("one", "two", lag=1500, schedule=SHORTEST_SCHEDULE)
    acknowledge_as_operator(harness, "late")
    harness.cloud.transfer(first_source)
    harness.poll()
    assert get_problems()["late"].pair_count == 1
    assert get_problems()["late"].is_acknowledged
    harness.add_pairs("three", lag=1500, schedule=SHORTEST_SCHEDULE)
    assert get_problems()["late"].pair_count == 2
    assert not get_problems()["late"].is_acknowledged
    assert "It has grown" in harness.create_client("viewer").get("/attention/").text


@pytest.mark.slow
def test_acknowledgement_does_not_cover_pair_that_becomes_critical(harness):
    harness.add_pairs("late", lag=1500, schedule=SHORTEST_SCHEDULE)
    harness.add_pairs("critical", lag=5000, schedule=SHORTEST_SCHEDULE)
    acknowledge_as_operator(harness, "late")
    Pair.objects.filter(health="late").update(health="critical", mirror_health="critical")
    assert not get_problems()["late"].is_acknowledged


@pytest.mark.slow
def test_acknowledgement_does_not_cover_next_outage(harness):
    harness.cloud.take_down("us-east4")
    harness.poll()
    acknowledge_as_operator(harness, "unreachable:us-east4")
    poll_after(harness, minutes=1)
    assert get_problems()["unreachable:us-east4"].is_acknowledged
    for apply_change in harness.cloud.bring_back, harness.cloud.take_down:
        apply_change("us-east4")
        poll_after(harness, minutes=1)
    assert not get_problems()["unreachable:us-east4"].is_acknowledged


def test_acknowledgement_is_rejected_if_invalid_or_problem_has_changed(harness):
    harness.add_pairs("one", lag=1500, schedule=SHORTEST_SCHEDULE)
    arguments = {
        "user": harness.operator,
        "displayed_message": get_problems()["late"].message,
        "owner": "me",
        "duration": timedelta(hours=1),
    }
    for key, overrides, expected_code in [
        ("late", {"owner": ""}, "acknowledgement_invalid"),
        ("late", {"duration": timedelta(days=31)}, "acknowledgement_invalid"),
        ("late", {"user": harness.users["viewer"]}, "role_required"),
        ("stopped", {}, "problem_ended"),
    ]:
        with raises_domain_error(expected_code):
            acknowledge_problem(key, **arguments | overrides)
    harness.add_pairs("two", lag=1500, schedule=SHORTEST_SCHEDULE)
    with raises_domain_error("problem_changed"):
        acknowledge_problem("late", **arguments)
    assert get_problems()["late"].acknowledgement is None


@pytest.mark.slow
def test_acknowledgement_does_not_cover_pair_that_recovers_and_becomes_critical_again(harness):
    (key, source, _), _ = harness.add_pairs("one", "two", lag=5000, schedule=SHORTEST_SCHEDULE)
    acknowledge_as_operator(harness, "late")
    harness.cloud.transfer(source)
    poll_after(harness, minutes=1)
    assert get_problems()["late"].pair_count == 1
    assert get_problems()["late"].is_acknowledged
    harness.cloud.begin_transfer(source, 10**6)
    harness.simulate_downtime(hours=1)
    harness.poll()
    assert harness.get_pair_row(key).health == "critical"
    assert not get_problems()["late"].is_acknowledged


@pytest.mark.slow
def test_acknowledgement_of_critical_problem_ends_with_problem(harness, settings):
    settings.PROJECTS = ["shop", "empty"]
    harness.cloud.deny("empty")
    harness.poll()
    acknowledge_as_operator(harness, "denied")
    for apply_change in harness.cloud.allow, harness.cloud.deny:
        apply_change("empty")
        poll_after(harness, minutes=1)
    assert not get_problems()["denied"].is_acknowledged
