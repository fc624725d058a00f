"""The forms for a pair's Terraform address, and for closing tasks."""

import re
from collections.abc import Mapping

from django import forms
from django.http import QueryDict

from replication.common.http.forms import MAX_TEXT_LENGTH, CommentForm
from replication.inventory.domain.pair_state import PairState
from replication.terraform.domain.hcl import MAX_ADDRESS_LENGTH, ResourceAddress
from replication.terraform.domain.plan_summary import REPLICATION_RESOURCE_TYPE, VOLUME_RESOURCE_TYPE
from replication.terraform.domain.required_change import ChangeContext

_CODE_INPUT_ATTRIBUTES = {"class": "mono", "spellcheck": "false", "autocapitalize": "off"}
# Word processors and chat clients replace straight quotes with typographic ones.
_STRAIGHTEN_QUOTES = str.maketrans("“”", '""')
_RESOURCE_BLOCK_HEADER = re.compile(r'^resource\s+"(\w+)"\s+"([^"]+)"\s*\{?$')
# An `=` or a `:` with the white space around it. The lookahead keeps the space after an empty value.
_LABEL_SEPARATOR = re.compile(r"\s*[=:]\s*(?![\w-]+\s*[=:])")
_LABEL_PATTERN = re.compile(r"[\w-]{1,63}=[\w-]{0,63}")


class ResourceAddressField(forms.CharField):
    """A resource address. It also accepts one in shell quotes, and the header of a resource block."""

    def __init__(self, resource_type: str, label: str = "", *, required: bool) -> None:
        widget = forms.TextInput({**_CODE_INPUT_ATTRIBUTES, "placeholder": f"{resource_type}.orders"})
        super().__init__(label=label, required=required, max_length=MAX_ADDRESS_LENGTH, widget=widget)
        self.resource_type = resource_type

    def clean(self, value: object) -> str:
        text = str(super().clean(value)).translate(_STRAIGHTEN_QUOTES).strip("'`")
        text = _RESOURCE_BLOCK_HEADER.sub(r"\1.\2", text)
        if text and not ResourceAddress.parse(text, self.resource_type):
            examples = f'{self.resource_type}.orders or module.shop.{self.resource_type}.all["eu"]'
            raise forms.ValidationError(
                f"Type it as “terraform state list” prints it, such as {examples}.", code="invalid_address"
            )
        return text


class TerraformAddressForm(forms.Form):
    address = ResourceAddressField(REPLICATION_RESOURCE_TYPE, "Address of the replication", required=True)
    target_volume = forms.ChoiceField(label="The volume that it names")
    first_volume = ResourceAddressField(VOLUME_RESOURCE_TYPE, required=False)
    second_volume = ResourceAddressField(VOLUME_RESOURCE_TYPE, required=False)
    description = forms.CharField(required=False, max_length=MAX_TEXT_LENGTH, widget=forms.Textarea({"rows": 2}))
    labels = forms.CharField(required=False, max_length=8500, widget=forms.TextInput(_CODE_INPUT_ATTRIBUTES))

    def __init__(self, pair: PairState, data: QueryDict | Mapping[str, str] | None = None) -> None:
        super().__init__(data)
        # Sorted by name, so that each field keeps its volume if the pair is reversed while the form is open.
        volumes = sorted(pair.volumes)
        self._volumes_by_field = dict(zip(("first_volume", "second_volume"), volumes, strict=True))
        self.fields["target_volume"] = forms.ChoiceField(
            label=self.fields["target_volume"].label, choices=[(volume, volume.short_name) for volume in volumes]
        )
        for field_name, volume in self._volumes_by_field.items():
            self.fields[field_name].label = f"Address of the volume {volume.short_name}"

    def set_initial_values(self, context: ChangeContext, target_volume: str) -> None:
        self.initial = {
            "address": context.address,
            "target_volume": target_volume,
            "description": context.description,
            "labels": " ".join(f"{key}={value}" for key, value in context.labels.items()),
            **{name: context.volume_addresses.get(volume) for name, volume in self._volumes_by_field.items()},
        }

    def clean_description(self) -> str | None:
        return str(self.cleaned_data["description"]).replace("\r\n", "\n") or None

    def clean_labels(self) -> dict[str, str]:
        """Parse `key=value` items, an HCL map or a JSON object."""
        text = re.sub(r'["{}]', "", self.cleaned_data["labels"].translate(_STRAIGHTEN_QUOTES).lower())
        labels = re.findall(r"[^\s,;]+", _LABEL_SEPARATOR.sub("=", text))
        for label in labels:
            if not _LABEL_PATTERN.fullmatch(label):
                raise forms.ValidationError(
                    f"“{label[:80]}” is not a label. Type them as app=orders tier=1.", code="invalid_label"
                )
        return dict(label.split("=") for label in labels)

    def get_volume_addresses(self) -> dict[str, str]:
        """Return the submitted address of each volume that has one, by volume name."""
        return {
            volume: address for name, volume in self._volumes_by_field.items() if (address := self.cleaned_data[name])
        }


class CloseTasksForm(CommentForm):
    displayed_fingerprint = forms.CharField(max_length=64)
    is_applied = forms.BooleanField(required=False)
