from django.urls import path

from replication.inventory.views.exports import export_group_csv, export_groups_csv
from replication.inventory.views.lag_history import export_lag_history_csv
from replication.inventory.views.objectives import set_group_objective, set_pair_objective
from replication.inventory.views.pairs import list_pairs, show_pair
from replication.inventory.views.topology import show_topology
from replication.inventory.views.volumes import list_volumes

urlpatterns = [
    path("", show_topology, name="topology"),
    path("pairs/", list_pairs, name="pairs"),
    path("pairs/<slug:key>/", show_pair, name="pair"),
    path("pairs/<slug:key>/history.csv", export_lag_history_csv, name="history-csv"),
    path("pairs/<slug:key>/objective/", set_pair_objective, name="pair-objective"),
    path("groups/<number:id>/objective/", set_group_objective, name="group-objective"),
    path("groups/<number:id>/pairs.csv", export_group_csv, name="group-csv"),
    path("groups.csv", export_groups_csv, name="groups-csv"),
    path("volumes/", list_volumes, name="volumes"),
]
