"""Template tags for the IAM roles of Mirrordeck's Google account."""

from django import template

from replication.integrations.netapp.permissions import CUSTOM_ROLES, is_read_only_access
from replication.inventory.selectors.resources import get_missing_permissions

register = template.Library()


@register.simple_tag
def format_role_commands(role: str, project: str) -> str:
    return CUSTOM_ROLES[role].format_gcloud_commands(project)


@register.simple_tag
def get_restricted_projects() -> dict[str, list[str]]:
    """Return the projects where the account is read-only, and those where it lacks any other permission."""
    missing_permissions = get_missing_permissions()
    read_only_projects = [
        project for project, permissions in missing_permissions.items() if is_read_only_access(permissions)
    ]
    return {
        "read_only": read_only_projects,
        "incomplete": [project for project in missing_permissions if project not in read_only_projects],
    }
