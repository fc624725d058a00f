"""Template filters for the changes that wait for a second admin."""

from django import template

from replication.pending_changes.selectors import list_differences

register = template.Library()
register.filter(list_differences)
