"""The volume list, which by default shows the volumes with no replication."""

from django.conf import settings
from django.core.paginator import Paginator
from django.http import HttpResponseBase
from django.shortcuts import render

from replication.accounts.domain.roles import Role
from replication.authentication.decorators import AuthenticatedHttpRequest, role_required
from replication.common.http.downloads import is_csv_requested
from replication.common.http.forms import format_form_errors
from replication.integrations.netapp.names import VolumeName
from replication.inventory.forms import VolumeFilterForm
from replication.inventory.models.resources import ProjectLocation
from replication.inventory.selectors.overview import list_location_names, list_read_failures
from replication.inventory.selectors.volumes import filter_volumes
from replication.inventory.views.exports import build_volumes_csv

_PAGE_SIZE = 50


@role_required(Role.VIEWER)
def list_volumes(request: AuthenticatedHttpRequest) -> HttpResponseBase:
    form = VolumeFilterForm(request.GET)
    is_valid = form.is_valid()
    volumes = filter_volumes(
        search=form.cleaned_data.get("q", ""),
        project=form.cleaned_data.get("project", ""),
        location=form.cleaned_data.get("location", ""),
        include_replicated=form.cleaned_data.get("replicated", False),
    )
    if is_valid and is_csv_requested(request):
        return build_volumes_csv(volumes)
    page = Paginator(volumes if is_valid else volumes.none(), _PAGE_SIZE).get_page(request.GET.get("page"))
    names = [VolumeName(volume.name) for volume in page]
    locations = ProjectLocation.objects.in_bulk({name.project_location for name in names})
    context = {
        "filters": form.cleaned_data,
        "has_filters": any(form.cleaned_data.get(name) for name in ("q", "project", "location")),
        "error": format_form_errors(form),
        "page": page,
        "rows": [
            (volume, name, locations.get(name.project_location)) for volume, name in zip(page, names, strict=True)
        ],
        "unreadable_names": [failure.name for failure in list_read_failures()],
        "project_choices": settings.PROJECTS,
        "location_choices": sorted(list_location_names()),
    }
    return render(request, "inventory/volume_list.html", context, status=200 if is_valid else 400)
