"""Which overwrites offer a safety backup, and which vault takes it."""

import pytest

from tests.support.assertions import raises_domain_error
from tests.support.harness import BACKUP, DESTINATION, PAIR_KEY, SOURCE


def add_vault(harness, vault_id, volume=SOURCE, **options):
    name = f"{volume.project_location}/backupVaults/{vault_id}"
    harness.cloud.add_vault(name, **options)
    return name


def get_used_vaults(harness):
    return [call.name for call in harness.get_calls(BACKUP)]


@pytest.mark.slow
def test_resume_backs_up_destination_that_took_writes(harness):
    add_vault(harness, "main", DESTINATION)
    harness.pause_and_write()
    harness.run_for_duration(minutes=6)
    harness.cloud.write(DESTINATION, "only on the destination")
    harness.run_for_duration(minutes=5)
    assert harness.run_job("resume", SOURCE, "writes").status == "done"
    assert list(harness.cloud.backups().values()) == [["only on the destination"]]


@pytest.mark.slow
def test_resume_without_vault_warns_that_there_is_no_backup(harness):
    harness.pause_and_write()
    findings = harness.create_checked_draft("resume", SOURCE).plan.pairs_by_key[PAIR_KEY].findings
    assert [finding.status for finding in findings if finding.check_id == "backup"] == ["warn"]


@pytest.mark.slow
def test_backup_goes_to_own_vault_whatever_is_chosen(harness):
    add_vault(harness, "alpha")
    own_vault = add_vault(harness, "zulu")
    harness.cloud.assign_vault(SOURCE, own_vault)
    harness.promote_and_write()
    assert harness.run_job("reverse-resume", DESTINATION, vaults=["alpha"]).status == "done"
    assert get_used_vaults(harness) == [own_vault]


@pytest.mark.slow
@pytest.mark.parametrize("retention_days_by_vault", [{"alpha": 0, "zulu": 0}, {"zulu": 365}])
def test_volume_without_vault_needs_choice_unless_only_one_is_deletable(harness, retention_days_by_vault):
    vault_names = [
        add_vault(harness, vault_id, retention_days=days) for vault_id, days in retention_days_by_vault.items()
    ]
    harness.promote_and_write()
    for vaults in ([], ["misspelt"]):
        with raises_domain_error("plan_blocked", match="no backup vault of its own"):
            harness.create_reviewed_draft("reverse-resume", DESTINATION, vaults=vaults)
    assert harness.run_job("reverse-resume", DESTINATION, vaults=["zulu"]).status == "done"
    assert get_used_vaults(harness) == vault_names[-1:]


@pytest.mark.slow
def test_plan_states_that_backup_cannot_be_deleted(harness):
    harness.cloud.assign_vault(SOURCE, add_vault(harness, "locked", retention_days=2555))
    harness.promote_and_write()
    plan = harness.submit_request("reverse-resume", DESTINATION).plan
    assert "cannot be deleted for 2,555 days" in plan.get_risk_statements(plan.pairs_by_key[PAIR_KEY])["backup"]


@pytest.mark.slow
def test_unreadable_vault_setting_is_accepted_risk(harness):
    add_vault(harness, "main")
    harness.promote_and_write()
    harness.cloud.inject("GetVolume", "reject", code=14)
    pair_plan = harness.submit_request("reverse-resume", DESTINATION).plan.pairs_by_key[PAIR_KEY]
    assert pair_plan.vault is None
    assert "backup" in {risk.check_id for risk in pair_plan.accepted_risks}


@pytest.mark.slow
def test_wizard_passes_selected_vault_to_plan(harness):
    add_vault(harness, "alpha")
    selected_vault = add_vault(harness, "zulu", retention_days=30)
    harness.promote_and_write()
    draft = harness.create_checked_draft("reverse-resume", DESTINATION)
    client = harness.create_client("operator")
    url = draft.get_absolute_url()
    assert "zulu: backups cannot be deleted for 30 days" in client.get(url).text
    assert client.post(url, {"digest": draft.digest, "backup": "on", "vault": ""}).status_code == 200
    client.post(url, {"digest": draft.digest, "backup": "on", "vault": selected_vault})
    draft.refresh_from_db()
    assert draft.plan.pairs_by_key[PAIR_KEY].vault.name == selected_vault
    assert f'value="{selected_vault}" selected' in client.get(url).text
