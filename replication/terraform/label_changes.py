"""Preserving open Terraform tasks when a pair loses the provider's label."""

from collections.abc import Mapping

from replication.common.bulk import build_in_subquery
from replication.terraform.models import TerraformResource
from replication.terraform.selectors.tasks import (
    PROVIDER_LABEL_TEXT,
    get_pairs_with_open_task,
    get_provider_labelled_keys,
)


def preserve_open_tasks(label_texts: Mapping[str, str]) -> None:
    """Store the open tasks that only the provider's label implies, before the search index loses that label.

    `label_texts` is the new label text by pair key.
    """
    unlabelled_keys = [key for key, text in label_texts.items() if PROVIDER_LABEL_TEXT not in text]
    if keys := list(get_provider_labelled_keys().filter(pk__in=build_in_subquery(unlabelled_keys))):
        task_keys = get_pairs_with_open_task(keys).filter(terraform_resource=None).values_list("key", flat=True)
        TerraformResource.objects.bulk_create(TerraformResource(pair_id=key) for key in task_keys)
