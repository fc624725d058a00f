"""Keeping `PairSearchIndex` consistent with the pairs and their volumes."""

from collections.abc import Collection

from django.db.models import Q

from replication.common.bulk import bulk_upsert
from replication.inventory.models.pairs import Pair, PairSearchIndex
from replication.inventory.models.resources import Volume
from replication.inventory.services.handlers import run_search_index_handlers


def update_search_index(volume_names: Collection[str]) -> None:
    """Rebuild the index rows of the pairs that contain `volume_names`.

    Call it in the transaction that changed a name or a label.
    """
    if not volume_names:
        return
    pairs = Pair.objects.filter(Q(source__in=volume_names) | Q(destination__in=volume_names))
    pair_rows = list(pairs.values_list("key", "label_text", "source", "destination"))
    paired_names = [name for _, _, source, destination in pair_rows for name in (source, destination)]
    volume_labels = dict(Volume.objects.filter(name__in=paired_names).values_list("name", "label_text"))

    index_rows = []
    for key, replication_labels, source, destination in pair_rows:
        # The three texts are usually equal, and a search then scans only one.
        distinct_texts = {replication_labels, volume_labels.get(source, ""), volume_labels.get(destination, "")}
        labels = "".join(sorted(distinct_texts))
        index_rows.append(PairSearchIndex(pair_id=key, labels=labels, names=f"{source} {destination}".lower()))
    run_search_index_handlers({row.pair_id: row.labels for row in index_rows})
    bulk_upsert(PairSearchIndex, index_rows)
