"""The problems of each cause, the list of changes, and the list of unreplicated volumes."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from replication.integrations.netapp.names import compute_pair_key
from replication.inventory.models.pairs import Pair
from replication.monitoring.selectors.problems import list_problems
from replication.polling.services.retirement import retire_unmonitored_pairs
from replication.terraform.models import TerraformResource
from tests.monitoring.helpers import (
    EUROPE_DESTINATION,
    EUROPE_SOURCE,
    SHORTEST_SCHEDULE,
    acknowledge_as_operator,
    fetch_csv_rows,
    get_problems,
    poll_after,
)
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE


def get_pair_counts():
    return {key: problem.pair_count for key, problem in get_problems().items()}


def test_healthy_fleet_has_no_problem_until_reads_are_stale(harness):
    assert "Nothing needs attention" in harness.create_client("viewer").get("/attention/").text
    harness.simulate_downtime(minutes=4)
    assert get_pair_counts() == {"unknown": 1}


@pytest.mark.slow
def test_problems_are_grouped_by_cause_and_link_to_exactly_their_pairs(harness):
    ((late_key, _, _),) = harness.add_pairs("late", lag=1500, schedule=SHORTEST_SCHEDULE)
    ((failing_key, _, _),) = harness.add_pairs("failing", lag=5000, healthy=False, schedule=SHORTEST_SCHEDULE)
    ((stopped_key, _, _),) = harness.add_pairs("stopped", stopped_for=600)
    ((deleted_key, source, _),) = harness.add_pairs("gone")
    harness.cloud.delete_pair(source)
    harness.poll()
    expected = {
        "late": {late_key, failing_key},
        "stopped": {stopped_key},
        "undeclared": {stopped_key},
        "transfer_error": {failing_key},
        "vanished": {deleted_key},
    }
    problems = get_problems()
    client = harness.create_client("viewer")
    assert list(problems) == list(expected)
    assert [problem.severity for problem in problems.values()] == ["critical", *["warning"] * 4]
    for key, problem in problems.items():
        assert set(re.findall(r'href="/pairs/(\w{20})/"', client.get(problem.path).text)) == expected[key]
        assert problem.pair_count == len(expected[key])
    # The problem starts at the stop, not at the first poll after it.
    assert timezone.now() - problems["stopped"].started_at > timedelta(minutes=9)
    assert problems["stopped"].message.startswith("1 pair is stopped")
    assert [row["problem"] for row in fetch_csv_rows(client, "/attention/", format="csv")] == list(expected)


def test_selecting_by_problem_filter_selects_only_its_pairs(harness):
    ((late, _, _),) = harness.add_pairs("late", lag=1500, schedule=SHORTEST_SCHEDULE)
    harness.create_client("operator").post("/select/filter/?problem=late")
    assert [pair.key for pair in harness.operator.draft_set.get().pairs.all()] == [late]


@pytest.mark.slow
def test_pairs_that_lag_during_outage_are_in_outage_problem_only(harness):
    harness.add_pairs("often", schedule=SHORTEST_SCHEDULE)
    harness.cloud.add_pair(EUROPE_SOURCE, EUROPE_DESTINATION, lag=1500)
    harness.cloud.take_down("us-east4")
    harness.poll()
    harness.simulate_downtime(minutes=40)
    harness.poll()
    assert get_pair_counts() == {"unreachable:us-east4": 2, "late": 1}
    acknowledge_as_operator(harness, "unreachable:us-east4")
    assert "Fail over everything out of us-east4…" in harness.create_client("operator").get("/").text


@pytest.mark.slow
def test_outage_does_not_end_earlier_problems_of_its_pairs(harness):
    harness.add_pairs("failing", lag=5000, healthy=False, schedule=SHORTEST_SCHEDULE)
    harness.add_pairs("often", schedule=SHORTEST_SCHEDULE)
    harness.cloud.take_down("us-east4")
    poll_after(harness, minutes=1)
    harness.simulate_downtime(minutes=40)
    harness.poll()
    assert get_pair_counts() == {"unreachable:us-east4": 3, "late": 1, "transfer_error": 1}


@pytest.mark.slow
def test_unreadable_projects_are_grouped_by_cause(harness, settings):
    settings.PROJECTS = ["shop", "one", "two", "off"]
    harness.cloud.deny("one")
    harness.cloud.deny("two")
    harness.cloud.disable_api("off")
    harness.poll()
    project_pattern = re.compile(rf"\b(?:{'|'.join(settings.PROJECTS)})\b")
    assert {key: project_pattern.findall(problem.message) for key, problem in get_problems().items()} == {
        "api_disabled": ["off"],
        "denied": ["one", "two"],
    }
    acknowledge_as_operator(harness, "denied")
    harness.cloud.deny("shop")
    harness.poll()
    assert get_problems()["denied"].pair_count == 1
    assert not get_problems()["denied"].is_acknowledged


@pytest.mark.slow
@pytest.mark.parametrize("is_stopped_again", [False, True])
def test_out_of_band_resume_of_promoted_pair_stays_critical_after_mirror_recovers(harness, is_stopped_again):
    harness.promote_and_write()
    poll_after(harness, minutes=7)
    harness.cloud.outside("resume", SOURCE)
    if is_stopped_again:
        harness.cloud.transfer(SOURCE)
        harness.cloud.outside("stop", DESTINATION)
    poll_after(harness, minutes=8)
    worst = list_problems(timezone.now())[0]
    assert (worst.key, worst.severity, worst.pair_count) == ("overwritten_outside", "critical", 1)
    assert (
        f"{DESTINATION.short_name} was overwritten" in harness.create_client("viewer").get(f"/pairs/{PAIR_KEY}/").text
    )


@pytest.mark.slow
def test_out_of_band_reverse_of_paused_pair_is_critical_after_active_volume_expires(harness):
    harness.pause_and_write()
    harness.simulate_downtime(minutes=16)
    harness.poll()
    harness.cloud.outside("reverse", DESTINATION)
    poll_after(harness, minutes=2)
    assert "on A" not in harness.cloud.contents(SOURCE)
    assert get_problems()["overwritten_outside"].severity == "critical"


@pytest.mark.slow
@pytest.mark.parametrize(("stop_method", "verb"), [("pause_and_write", "resume"), ("promote_and_write", "reverse")])
def test_out_of_band_change_that_keeps_active_volume_is_no_overwrite(harness, stop_method, verb):
    getattr(harness, stop_method)()
    harness.cloud.outside(verb, DESTINATION)
    harness.run_for_duration(minutes=2)
    assert "outside.state" in harness.get_audit_events("outside.")
    assert "overwritten_outside" not in get_problems()


@pytest.mark.slow
def test_pair_in_unmonitored_project_is_retired_after_one_day_and_restored_with_project(harness, settings):
    def is_retired_after(hours, projects):
        settings.PROJECTS = projects
        harness.simulate_downtime(hours=hours)
        retire_unmonitored_pairs()
        return harness.pair_state.is_retired

    assert not is_retired_after(23, ["other"])
    assert not is_retired_after(2, ["shop"])
    assert not is_retired_after(0, [])
    assert is_retired_after(0, ["other"])
    harness.poll()
    assert get_pair_counts().get("unknown") is None
    assert get_pair_counts()["vanished"] == 1
    assert harness.get_audit_events("pair.") == ["pair.retired"]
    settings.PROJECTS = ["shop"]
    harness.poll()
    assert (harness.pair_state.removed_at, harness.pair_state.read_error) == (None, "")


@pytest.mark.slow
def test_drill_is_overdue_90_days_after_discovery_or_last_passed_drill(harness):
    harness.simulate_downtime(days=89)
    harness.poll()
    assert get_pair_counts() == {}
    harness.simulate_downtime(days=2)
    harness.poll()
    assert get_pair_counts() == {"drill_overdue": 1}
    Pair.objects.update(last_drill_passed_at=timezone.now() - timedelta(days=3))
    harness.poll()
    assert get_pair_counts() == {}
    assert '"Last proven">3 d 0 h ago' in harness.create_client("viewer").get("/pairs/").text


def test_healthy_pair_with_open_terraform_task_is_a_problem(harness):
    TerraformResource.objects.create(
        pair_id=PAIR_KEY,
        reconciled_source=DESTINATION,
        was_stopped_when_reconciled=False,
        reconciled_generation=0,
        reconciled_at=timezone.now(),
    )
    assert get_pair_counts() == {"terraform": 1}
    assert f"/pairs/{PAIR_KEY}/" in harness.create_client("viewer").get(get_problems()["terraform"].path).text


@pytest.mark.slow
def test_changes_page_lists_out_of_band_changes_jobs_and_problems_since_given_time(harness):
    harness.cloud.add_pair(EUROPE_SOURCE, EUROPE_DESTINATION)
    harness.cloud.take_down("us-east4")
    harness.poll()
    harness.promote_and_write()
    harness.cloud.bring_back("us-east4")
    poll_after(harness, minutes=1)
    harness.simulate_downtime(hours=3)  # to 09:01
    harness.cloud.outside("stop", EUROPE_DESTINATION)
    harness.poll()
    client = harness.create_client("viewer")
    older_texts = ["us-east4 does not answer", "Promote us-central1/orders"]
    for since in "", "4h", "1 Mar 2027", "2027-03-01 5:00 utc", "2027-03-01T08:00+03:00", "2027/3/1":
        page = client.get("/attention/changes/", {"since": since}).text
        assert all(text in page for text in older_texts), since
    for since in "1 hour ago", "2027-03-01 08:00":
        page = client.get("/attention/changes/", {"since": since}).text
        assert "The mirror was stopped outside Mirrordeck" in page
        assert f"/pairs/{compute_pair_key(EUROPE_SOURCE, EUROPE_DESTINATION)}/" in page
        assert not any(text in page for text in older_texts)
    rows = fetch_csv_rows(client, "/attention/changes/", format="csv")
    assert {row["kind"] for row in rows} == {"problem", "job", "outside"}
    assert [(row["source"], row["destination"]) for row in rows if "was stopped outside" in row["what"]] == [
        (EUROPE_SOURCE, EUROPE_DESTINATION)
    ]
    for since in "soon", "03/01/2027", "2099-01-01", "0001-01-01T00:00+23:00", "2027-02-30", "\0", "9" * 99, ",":
        response = client.get("/attention/changes/", {"since": since})
        assert (response.status_code, "Since: " in response.text) == (400, True), since
    assert client.get("/attention/changes/", {"since": "999999 weeks"}).status_code == 200


def test_volumes_page_lists_unreplicated_volumes(harness):
    harness.cloud.add_volume(EUROPE_SOURCE, labels={"=cmd": "1"})
    harness.poll()
    client = harness.create_client("viewer")

    def export_volume_names(**query):
        return [row["name"] for row in fetch_csv_rows(client, "/volumes/", format="csv", **query)]

    assert "<strong>files" in client.get("/volumes/").text
    assert "orders" not in client.get("/volumes/").text
    assert (
        export_volume_names()
        == export_volume_names(q=" Europe-West3/FILES")
        == export_volume_names(location="Europe-West3")
        == [EUROPE_SOURCE]
    )
    assert export_volume_names(replicated="on") == [EUROPE_SOURCE, DESTINATION, SOURCE]
    assert export_volume_names(project="other") == []
    assert fetch_csv_rows(client, "/volumes/", format="csv")[0]["labels"] == "'=cmd=1"
    assert client.get("/volumes/?q=%00&format=csv").status_code == 400


def test_new_pair_is_a_problem_until_first_transfer_finishes(harness):
    ((_, source, _),) = harness.add_pairs("new", baseline=True)
    assert get_pair_counts() == {"preparing": 1}
    harness.cloud.transfer(source)
    poll_after(harness, minutes=6)
    assert get_pair_counts() == {}


@pytest.mark.slow
def test_resumed_pair_without_transfer_stays_a_problem(harness):
    harness.pause_and_write()
    harness.cloud.behaviour.transfer_seconds = 10**6
    harness.cloud.outside("resume", SOURCE)
    poll_after(harness, minutes=1)
    harness.simulate_downtime(days=5)
    harness.poll()
    assert get_pair_counts() == {"preparing": 1}


def test_replication_that_was_never_read_is_a_problem(harness):
    harness.cloud.add_pair(EUROPE_SOURCE, EUROPE_DESTINATION)
    harness.cloud.inject("ListReplications", "reject", times=99, target="files")
    harness.poll()
    assert (Pair.objects.count(), get_pair_counts()) == (1, {"unread": 0})
    harness.cloud.clear_faults()
    harness.poll()
    assert get_pair_counts() == {}


def test_pair_is_unknown_if_destination_project_is_unmonitored(harness, settings):
    settings.PROJECTS = ["shop", "standby"]
    harness.cloud.add_pair(EUROPE_SOURCE, EUROPE_DESTINATION.with_project("standby"))
    harness.poll()
    assert get_pair_counts() == {}
    settings.PROJECTS = ["shop"]
    poll_after(harness, minutes=1)
    assert get_pair_counts() == {"unknown": 1}


def test_outage_of_location_without_pairs_is_a_warning(harness):
    harness.cloud.add_volume(EUROPE_SOURCE)
    harness.poll()
    harness.cloud.take_down(EUROPE_SOURCE.location)
    harness.poll()
    assert [problem.severity for problem in get_problems().values()] == ["warning"]
