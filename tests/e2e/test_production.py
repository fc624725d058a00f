"""Mirrordeck as it is deployed: the compose file's commands, behind nginx, and what happens when parts fail."""

import json
import re
import subprocess
from contextlib import suppress

import pytest
import requests

from dashboard.supervisor import find_free_port
from replication.common.runtime.names import PROCESS_NAMES
from tests.support.harness import DESTINATION, PAIR_KEY, REVERSE, SOURCE, STOP, get_accepted_calls
from tests.support.http_session import HttpSession
from tests.support.installation import HOST, MIRRORDECK_COMMAND, ROOT, Service, find_program, is_listening, wait_until

pytestmark = pytest.mark.slow


def fetch_url(url, **options):
    with requests.Session() as session, suppress(requests.ConnectionError):
        session.trust_env = False
        return session.get(url, timeout=30, **options)


def get_readiness(installation):
    response = fetch_url(f"{installation.url}/readyz")
    return {} if response is None else response.json() | {"status": response.status_code}


def is_process_alive(deployment, name):
    return deployment.run_command(*deployment.health_checks[name], "--port", str(deployment.port)).returncode == 0


def run_compose_config(**env):
    command = [find_program("docker-compose"), "--env-file", "/dev/null", "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.fixture
def deployment(installation):
    """Run each service of docker-compose.yml with its own command and environment, except for the addresses."""
    config = run_compose_config(POSTGRES_PASSWORD="database-password", MIRRORDECK_PROJECTS="shop")
    services = {name: service for name, service in json.loads(config.stdout)["services"].items() if "build" in service}
    installation.use_postgres_and_redis()
    local_addresses = {name: installation.env[name] for name in ("DATABASE_URL", "REDIS_URL", "NETAPP_EMULATOR_HOST")}
    migrate = services.pop("migrate")
    installation.env |= migrate["environment"] | local_addresses
    assert installation.run_command(*migrate["command"]).returncode == 0
    installation.create_users()
    installation.services = {
        name: installation.start_service(
            [*MIRRORDECK_COMMAND, *service["command"], "--host", HOST, "--port", str(installation.port)],
            **service["environment"] | local_addresses,
        )
        for name, service in services.items()
    }
    wait_until(lambda: get_readiness(installation).get("status") == 200, 90)
    installation.health_checks = {name: service["healthcheck"]["test"][2:] for name, service in services.items()}
    return installation


def test_compose_runs_the_same_processes_as_serve_and_publishes_only_the_web_port_on_loopback():
    services = json.loads(run_compose_config(POSTGRES_PASSWORD="p@ss/word").stdout)["services"]
    assert [services[name]["command"][:3] for name in PROCESS_NAMES] == [
        ["serve", "--only", name] for name in PROCESS_NAMES
    ]
    assert {name: service["ports"][0]["host_ip"] for name, service in services.items() if "ports" in service} == {
        "web": "127.0.0.1"
    }


def test_compose_has_no_default_password():
    assert "Choose a database password" in run_compose_config().stderr


def test_compose_services_survive_sigterm_and_redis_outage_and_report_database_outage(deployment, cloud):
    operator = HttpSession(deployment, "operator")
    approver = HttpSession(deployment, "approver")
    operator.wait_for_text("/pairs/", PAIR_KEY)
    assert [is_process_alive(deployment, name) for name in ("web", "beat")] == [True, True]
    deployment.redis.terminate()
    assert get_readiness(deployment).items() >= {"status": 503, "broker": False, "database": True}.items()
    approver.approve_request(operator.submit_request(PAIR_KEY, f"serve:{DESTINATION}", DESTINATION.short_name))
    assert not get_accepted_calls(cloud, STOP)
    assert deployment.run_command("advance").stdout == "Job 1, Promote us-central1/orders: done.\n"
    cloud.write(DESTINATION, "after the promote")

    deployment.redis.start()
    cloud.inject(REVERSE, "hold_reply")
    approver.approve_request(operator.submit_request(PAIR_KEY, f"protect:{DESTINATION}", SOURCE.short_name))
    wait_until(lambda: get_accepted_calls(cloud, REVERSE))
    deployment.services["jobs"].terminate()
    assert deployment.services["jobs"].process.returncode == 0
    deployment.services["jobs"].start()
    operator.wait_for_text("/jobs/2/", "What to do next")
    assert len([call for call in cloud.calls if call.method == REVERSE]) == 1
    assert cloud.contents(SOURCE) == cloud.contents(DESTINATION) == ["after the promote"]
    assert deployment.run_command("verify").returncode == 0

    deployment.postgres.terminate()
    assert not is_process_alive(deployment, "jobs")
    assert get_readiness(deployment).items() >= {"status": 503, "database": False}.items()
    page = operator.session.get(f"{deployment.url}/pairs/")
    assert (page.status_code, "The database is not answering" in page.text) == (503, True)

    log = deployment.log_path.read_text()
    lines = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert any(line.get("job_id") == 2 and "Sending reverse" in line["event"] for line in lines)
    assert any(line.get("path") == "/sign-in/" and line["request_id"] for line in lines)
    assert not re.search(f"secret|database-password|{operator.session.cookies['mirrordeck']}", log)


def test_deploy_check_passes_and_sign_in_works_behind_nginx_with_tls(installation):
    nginx = find_program("nginx", "/usr/sbin")
    port = find_free_port(HOST)
    directory = installation.directory
    url = installation.env["MIRRORDECK_URL"] = f"https://{HOST}:{port}"
    certificate_options = (
        f"-x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST} -keyout key -out cert"
    )
    subprocess.run(
        [find_program("openssl"), "req", *certificate_options.split()], cwd=directory, check=True, capture_output=True
    )
    (documented_config,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
    server_config = documented_config.replace("443", f"{HOST}:{port}").replace(":8000", f":{installation.port}")
    server_config = re.sub(
        r"/etc/ssl/\S+\.(\w+);", lambda file: f"{directory}/{'key' if file[1] == 'key' else 'cert'};", server_config
    )
    paths = " ".join(f"{kind}_temp_path {directory};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (directory / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {directory}/pid; events {{}} "
        f"http {{ access_log off; {paths} {server_config} }}"
    )
    installation.create_users()
    deploy_check = installation.run_command("check", "--deploy", "--fail-level", "WARNING")
    assert deploy_check.returncode == 0, deploy_check.stderr
    installation.start_web_server()
    proxy = Service([nginx, "-e", "stderr", "-c", directory / "nginx.conf"], is_ready=lambda: is_listening(port))
    with proxy, requests.Session() as session:
        session.trust_env = False
        session.verify = str(directory / "cert")
        token = re.search(r'csrfmiddlewaretoken" value="(\w+)', session.get(url).text)[1]
        form = {"username": "operator", "password": "secret", "csrfmiddlewaretoken": token}
        home_page = session.post(f"{url}/sign-in/", form, headers={"Origin": url})
    assert home_page.url == f"{url}/"
    assert "max-age" in home_page.headers["Strict-Transport-Security"]
    assert all(cookie.secure for cookie in session.cookies)
    assert fetch_url(installation.url, allow_redirects=False).headers["Location"] == f"{url}/"
