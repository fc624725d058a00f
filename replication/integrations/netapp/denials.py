"""The reasons for PERMISSION_DENIED that neither a role nor enabling the API can fix."""

from dataclasses import dataclass

from replication.integrations.netapp.types import ErrorCategory


@dataclass(frozen=True, slots=True)
class DenialDescription:
    # Google's `ErrorInfo.reason`.
    reason: str
    title: str
    # The placeholder `{names}` takes a list of projects, or a location.
    message_template: str
    remedy: str


DENIALS_BY_CATEGORY = {
    ErrorCategory.SCOPE_INSUFFICIENT: DenialDescription(
        "ACCESS_TOKEN_SCOPE_INSUFFICIENT",
        "Access scope insufficient",
        "Mirrordeck's access token lacks the OAuth scope for {names}, as with a VM's default access scopes.",
        "Stop the VM or recreate the node pool, and give it the cloud-platform access scope. No IAM role fixes this.",
    ),
    ErrorCategory.PERIMETER_DENIED: DenialDescription(
        "SECURITY_POLICY_VIOLATED",
        "Blocked by VPC Service Controls",
        "A VPC Service Controls perimeter blocks Mirrordeck's calls to {names}.",
        "Run Mirrordeck inside the perimeter, or add an ingress rule for its account and the API that it calls.",
    ),
    ErrorCategory.QUOTA_PROJECT_DENIED: DenialDescription(
        "USER_PROJECT_DENIED",
        "Quota project denied",
        "Mirrordeck's account may not use the quota project of its credentials, so calls to {names} are refused.",
        "Grant the account serviceusage.services.use on the project in Google's message, or set another quota "
        "project in GOOGLE_CLOUD_QUOTA_PROJECT and restart.",
    ),
    ErrorCategory.BILLING_DISABLED: DenialDescription(
        "BILLING_DISABLED",
        "Billing disabled",
        "Google refuses calls to {names} because billing is disabled.",
        "Link an active billing account to the project in Google's message now: Google may delete its resources.",
    ),
    ErrorCategory.PROJECT_INVALID: DenialDescription(
        "CONSUMER_INVALID",
        "Project invalid",
        "Google refuses calls to {names} because the project does not exist, or is deleted or suspended.",
        "Check the id in MIRRORDECK_PROJECTS and the credentials' quota project. Restore the project if it is deleted "
        "or suspended.",
    ),
}
# The categories that a PERMISSION_DENIED status can have.
PERMISSION_DENIED_CATEGORIES = frozenset({ErrorCategory.DENIED, ErrorCategory.API_DISABLED, *DENIALS_BY_CATEGORY})
