"""URL path converters."""

from django.urls.converters import IntConverter


class IdConverter(IntConverter):
    regex = "[0-9]{1,15}"  # a longer number overflows the database's integer type
