"""The example GitHub Actions workflow in the docs."""

import os
import re
import subprocess
import sys

import pytest
import yaml

from replication.plans.models import FailoverRequest
from tests.support.api import create_token_secret, serve_application
from tests.support.installation import ROOT, find_program

WORKFLOW_PATH = ROOT / "docs/examples/failover.yml"
JOBS = yaml.safe_load(WORKFLOW_PATH.read_text())["jobs"]

pytestmark = pytest.mark.slow


def test_workflow_passes_actionlint_and_has_no_expression_in_a_script():
    result = subprocess.run([find_program("actionlint"), WORKFLOW_PATH], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    scripts = [step["run"] for job in JOBS.values() for step in job["steps"] if "run" in step]
    assert "mirrordeck tfcheck plan.json" in scripts
    assert not any("${{" in script for script in scripts)


def test_workflow_steps_preview_and_submit_documented_request_once_per_commit(harness, settings, tmp_path):
    harness.promote_and_write()
    example = re.search(r"```json\n(.*?)```", (ROOT / "docs/pipelines.md").read_text(), re.S)[1]
    (tmp_path / "failover.json").write_text(example)
    commit = "git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m change"
    subprocess.run(
        f"git init -q && {commit} && git add failover.json && {commit}", shell=True, cwd=tmp_path, check=True
    )

    def run_last_step(job, scope, extra_arguments=""):
        command = f'mirrordeck() {{ "{sys.executable}" "{ROOT}/manage.py" "$@" {extra_arguments}; }}\n'
        environment = {"MIRRORDECK_URL": url, "MIRRORDECK_TOKEN": create_token_secret(harness, "operator", scope)}
        environment |= {"GITHUB_REPOSITORY": "shop/infra", "GITHUB_SHA": "4f2a9c1"}
        script = ["bash", "-ec", command + JOBS[job]["steps"][-1]["run"]]
        return subprocess.check_output(script, cwd=tmp_path, env=os.environ | environment, text=True, timeout=90)

    with serve_application(settings) as url:
        assert "keep us-central1/orders, overwrite us-east4/orders" in run_last_step("preview", "preview")
        assert FailoverRequest.objects.count() == 1
        run_last_step("request", "request", "--no-wait")
        harness.approve_request(FailoverRequest.objects.get(ticket="INC-2041"))
        harness.run_workers()
        assert "done (pairs: 1 done)" in run_last_step("request", "request")
    assert FailoverRequest.objects.count() == 2
