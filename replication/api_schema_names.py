"""The published names in `openapi.json` of schemas whose classes have other names. Generated clients use them."""

PUBLIC_SCHEMA_NAMES = {
    "AcceptedRiskOut": "AcceptedRisk",
    "ApprovalStatusOut": "Approvals",
    "CheckStatus": "Verdict",
    "FindingOut": "Check",
    "MaintenanceWindowInput": "MaintenanceWindow",
    "PairPlanOut": "PlannedPair",
    "PlanInput": "Wish",
    "PreviewOut": "Preview",
    "RequestSubmission": "Filing",
    "StepPhase": "Phase",
    "SubmissionResponse": "Filed",
    "VolumeSelectorInput": "NamedPair",
}
