"""Locks on pairs and groups, and the global pause."""

import pytest

from replication.groups.domain.waves import WaveRule
from replication.groups.models import Lock
from replication.groups.services.groups import delete_group, save_group
from replication.groups.services.locks import remove_lock, set_lock
from replication.pending_changes.models import PendingChange
from replication.pending_changes.services import confirm_change
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, PAIR_KEY, RESUME, REVERSE, SOURCE


@pytest.mark.slow
@pytest.mark.parametrize("target", ["pair", pytest.param("group", marks=pytest.mark.slow)])
def test_lock_blocks_approved_overwrite_but_not_promote(harness, target):
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    scope = f"pair:{PAIR_KEY}" if target == "pair" else group.scope
    harness.pause_and_write()
    job = harness.start_job("resume", SOURCE)
    set_lock(scope, user=harness.admin, reason="Legal hold")
    harness.run_workers()
    assert harness.get_job_status(job) == "failed"
    assert harness.get_calls(RESUME) == []
    harness.promote_and_write()
    with raises_domain_error("plan_blocked", match="Legal hold"):
        harness.create_reviewed_draft("reverse-resume", DESTINATION, "lock")
    remove_lock(scope, user=harness.admin)
    assert harness.run_job("reverse-resume", DESTINATION).status == "done"


def test_operator_cannot_edit_delete_or_unlock_locked_group(harness):
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    set_lock(group.scope, user=harness.admin, reason="Legal hold")
    with raises_domain_error("group_protected"):
        save_group(group, user=harness.operator, name="Shop", notes="", waves=[])
    with raises_domain_error("group_protected"):
        delete_group(group, user=harness.operator)
    with raises_domain_error("role_required"):
        remove_lock(group.scope, user=harness.operator)


@pytest.mark.slow
def test_global_pause_holds_overwrite_shows_banner_and_allows_promote(harness):
    set_lock("everything", user=harness.admin, reason="Suspicious activity")
    harness.promote_and_write()
    job = harness.start_job("reverse-resume", DESTINATION)
    harness.run_for_duration(minutes=10)
    assert harness.get_job_status(job) == "running"
    assert harness.get_calls(REVERSE) == []
    assert "Suspicious activity" in harness.create_client("viewer").get("/pairs/").text
    remove_lock("everything", user=harness.admin)
    harness.run_workers()
    assert harness.get_job_status(job) == "done"


def test_lock_forms_set_replace_and_remove_each_kind_of_lock(harness):
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    admin = harness.create_client("admin")
    for scope in (f"pair:{PAIR_KEY}", group.scope, "everything"):
        for reason in ("First", "Second"):
            admin.post("/locks/", {"scope": scope, "reason": reason})
            assert [(lock.scope, lock.reason) for lock in Lock.objects.all()] == [(scope, reason)]
        admin.post("/locks/remove/", {"scope": scope})
        assert not Lock.objects.exists()


@pytest.mark.parametrize("scope", ["", "pair:missing", "group:0", "group:x"])
def test_lock_on_unknown_scope_is_refused(harness, scope):
    with raises_domain_error("not_found"):
        set_lock(scope, user=harness.admin, reason="Legal hold")


def test_membership_change_of_locked_group_is_applied_after_confirmation(harness):
    group = harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    set_lock(group.scope, user=harness.admin, reason="Legal hold")
    second_admin = harness.create_user("second", "admin")
    new_waves = [WaveRule("All", ("app=shop",))]
    assert not save_group(group, user=harness.admin, name="Shop", notes="", waves=new_waves)
    change = PendingChange.objects.get()
    assert change.payload["was"] == [group.waves_json, "is locked"]
    assert change.payload.keys() == {"id", "was", "name", "notes", "waves"}
    confirm_change(change.pk, user=second_admin)
    group.refresh_from_db()
    assert group.waves == new_waves
