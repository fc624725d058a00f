import json

import pytest

from replication.terraform.cli import main
from tests.support.api import create_token_secret, serve_application


@pytest.fixture(autouse=True)
def _clear_server_environment(monkeypatch):
    monkeypatch.delenv("MIRRORDECK_URL", raising=False)
    monkeypatch.delenv("MIRRORDECK_TOKEN", raising=False)


@pytest.fixture(autouse=True)
def _skip_assessments(monkeypatch):
    """No Terraform task depends on the readiness assessment, which is a large part of each poll's time."""
    monkeypatch.setattr("replication.polling.services.scheduler.run_assessment", lambda: None)


@pytest.fixture
def run_tfcheck(tmp_path, capsys):
    """Check a plan, given as a path, bytes or a JSON value. The JSON report gains `exit_code` and `kinds`."""

    def check_plan(plan, *options):
        plan_path = tmp_path / "checked.json"
        if isinstance(plan, bytes):
            plan_path.write_bytes(plan)
        elif isinstance(plan, dict | list):
            plan_path.write_text(json.dumps(plan))
        else:
            plan_path = plan
        capsys.readouterr()
        exit_code = main([str(plan_path), "--json", *options])
        report = json.loads(capsys.readouterr().out)
        return {**report, "exit_code": exit_code, "kinds": [finding["kind"] for finding in report["findings"]]}

    return check_plan


@pytest.fixture
def tfcheck_server(harness, settings, monkeypatch):
    """Serve the application on a loopback port, and set the environment variables that point tfcheck at it."""
    with serve_application(settings) as url:
        monkeypatch.setenv("MIRRORDECK_URL", url)
        monkeypatch.setenv("MIRRORDECK_TOKEN", create_token_secret(harness, "operator", "terraform"))
        yield url
