"""The pages and the API can display every row that release 0.1.0 stored."""

LIST_PAGES = (
    *("/", "/pairs/", "/volumes/", "/groups/", "/groups.csv", "/approvals/", "/jobs/", "/failback/", "/terraform/"),
    *("/attention/", "/attention/changes/", "/readiness/", "/runbook.html", "/account/"),
    *("/audit/", "/audit/periods/", "/audit/integrity/", "/audit/report/?since=2027-03-01&until=2027-03-01"),
    *("/settings/policies/", "/settings/people/", "/settings/tokens/"),
    *("/settings/channels/", "/settings/channels/1/", "/settings/channels/2/", "/groups/1/", "/groups/2/"),
)


def test_pages_and_api_render_stored_rows_before_first_poll(upgraded):
    job_statuses = upgraded.fetch_job_statuses()
    assert {str(job_id): status for job_id, status in job_statuses.items()} == upgraded.manifest["job_statuses"]
    request_ids = [request["id"] for request in upgraded.fetch_json("requests?limit=100")["items"]]
    assert set(request_ids) >= set(upgraded.request_ids.values())
    pair_keys = [pair["key"] for pair in upgraded.fetch_json("pairs?limit=100")["items"]]
    assert pair_keys

    admin_paths = [
        *LIST_PAGES,
        *(f"/pairs/{key}/" for key in pair_keys),
        *(f"/requests/{request_id}/" for request_id in request_ids),
        *(f"/jobs/{job_id}/" for job_id in job_statuses),
        *(f"/jobs/{upgraded.request_ids[name]}/report/" for name in ("done", "drill-ended", "break-glass")),
    ]
    operator_paths = [
        *upgraded.manifest["draft_paths"].values(),
        f"/jobs/{upgraded.request_ids['drill-open']}/end-drill/",
    ]
    api_paths = ["/api/v1/groups", "/api/v1/readiness", *(f"/api/v1/requests/{id}/plan" for id in request_ids)]
    paths_by_client = {
        upgraded.resume_session("admin"): admin_paths,
        upgraded.resume_session("operator"): operator_paths,
        upgraded.create_api_client(): api_paths,
        upgraded.create_api_client("audit_token"): ["/metrics", "/api/v1/audit"],
    }

    statuses = {path: client.get(path).status_code for client, paths in paths_by_client.items() for path in paths}

    assert {path: status for path, status in statuses.items() if status != 200} == {}
