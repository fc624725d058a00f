from django.urls import path

from replication.failover.views import decisions, failback, pair_selection, policies, requests, wizard

urlpatterns = [
    path("pairs/<slug:key>/draft/", pair_selection.start_pair_draft, name="start-draft"),
    path("select/names/", pair_selection.select_pairs_by_name, name="paste"),
    path("select/filter/", pair_selection.start_filter_draft, name="select-filter"),
    path("select/location/", pair_selection.start_location_failover, name="fail-over"),
    path("groups/<number:id>/draft/", pair_selection.start_group_draft, name="select-group"),
    path("failback/", failback.show_failback, name="failback"),
    path("failback/draft/", failback.start_failback, name="fail-back"),
    path("drafts/progress/", wizard.get_check_progress, name="draft-progress"),
    path("drafts/<uuid:id>/progress/", wizard.get_check_progress, name="draft-progress"),
    path("drafts/<uuid:id>/intent/", wizard.choose_action, name="draft-intent"),
    path("drafts/<uuid:id>/checks/", wizard.choose_options, name="draft-checks"),
    path("drafts/<uuid:id>/checks/rerun/", wizard.rerun_checks, name="draft-rerun-checks"),
    path("drafts/<uuid:id>/review/", wizard.review_plan, name="draft-review"),
    path("drafts/<uuid:id>/confirm/", wizard.confirm_plan, name="draft-confirm"),
    path("approvals/", requests.list_approvals, name="approvals"),
    path("requests/<number:id>/", requests.show_request, name="request"),
    path("requests/<number:id>/approve/", decisions.submit_approval, name="approve-request"),
    path("requests/<number:id>/reject/", decisions.submit_rejection, name="reject-request"),
    path("requests/<number:id>/commit/", decisions.submit_commit, name="commit-request"),
    path("requests/<number:id>/withdraw/", decisions.submit_withdrawal, name="withdraw-request"),
    path("requests/<number:id>/ticket/", decisions.submit_ticket, name="request-ticket"),
    path("requests/<number:id>/break-glass/", decisions.submit_break_glass, name="request-break-glass"),
    path(
        "requests/<number:id>/break-glass/review/",
        decisions.submit_break_glass_review,
        name="request-break-glass-review",
    ),
    path("settings/policies/", policies.show_policies, name="policies"),
    path("settings/policies/<number:id>/remove/", policies.remove_policy, name="remove-policy"),
    path("settings/policies/confirm-labels/", policies.confirm_labels, name="confirm-labels"),
]
