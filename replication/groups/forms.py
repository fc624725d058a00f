"""The forms that edit a group and its waves, and that set or remove a lock."""

from django import forms

from replication.common.errors import DomainError
from replication.common.http.forms import MAX_NAME_LIST_LENGTH, MAX_TEXT_LENGTH, PastedTextField
from replication.groups.domain.waves import WaveRule
from replication.inventory.domain.label_syntax import parse_labels
from replication.inventory.domain.name_matching import select_pairs
from replication.inventory.selectors.pairs import get_pair_states
from replication.inventory.selectors.volumes import build_pair_index

_MAX_WAVE_COUNT = 20


class GroupForm(forms.Form):
    name = forms.CharField(max_length=80)
    notes = forms.CharField(required=False, max_length=MAX_TEXT_LENGTH, widget=forms.Textarea({"rows": 3}))


class WaveForm(forms.Form):
    name = forms.CharField(label="Wave name", required=False, max_length=80)
    labels = forms.CharField(
        required=False, max_length=300, widget=forms.TextInput({"placeholder": "app=orders tier=1"})
    )
    names = PastedTextField(required=False, max_length=MAX_NAME_LIST_LENGTH, widget=forms.Textarea({"rows": 2}))
    pause = forms.BooleanField(required=False)

    def clean_labels(self) -> tuple[str, ...]:
        try:
            return parse_labels(self.cleaned_data["labels"])
        except DomainError as error:
            raise forms.ValidationError(str(error), code=error.code) from None


class BaseWaveFormSet(forms.BaseFormSet):  # type: ignore[type-arg]  # not subscriptable at run time
    """Resolves the volume names of each wave to pairs. Blank waves are ignored."""

    # Both are set by validation.
    rules: list[WaveRule]
    # Messages about pasted text that was ignored.
    notes: list[str]

    def clean(self) -> None:
        self.rules = []
        self.notes = []
        if any(self.errors):
            return
        pair_index = build_pair_index()
        for form in self.forms:
            data = form.cleaned_data
            if data.get("labels") or data.get("names"):
                name = data["name"] or f"Wave {len(self.rules) + 1}"
                selection = select_pairs(data["names"], pair_index)
                self.rules.append(WaveRule(name, data["labels"], selection.pair_keys, data["pause"]))
                self.notes += (f"{name}: {note}" for note in selection.notes)
                for error in selection.errors:
                    form.add_error("names", forms.ValidationError(f"{name}: {error}", code="unresolved_name"))
            elif data.get("name"):
                message = f"The wave {data['name']} has no labels and no names. Clear its name to remove it."
                form.add_error("name", forms.ValidationError(message, code="empty_wave"))
        if not self.rules and not any(self.errors):
            raise forms.ValidationError("Give at least one wave some labels or names.", code="no_waves")


WaveFormSet = forms.formset_factory(
    WaveForm, BaseWaveFormSet, extra=3, max_num=_MAX_WAVE_COUNT, absolute_max=_MAX_WAVE_COUNT, validate_max=True
)


def get_initial_wave_data(wave: WaveRule) -> dict[str, object]:
    volumes = [pair.source or pair.destination for pair in get_pair_states(wave.pair_keys).values()]
    names = "\n".join(sorted(f"{volume.project}/{volume.short_name}" for volume in volumes))
    return {"name": wave.name, "labels": " ".join(wave.labels), "names": names, "pause": wave.requires_manual_start}


class LockForm(forms.Form):
    """The service rejects an unknown scope or an empty reason, so that the refusal is audited."""

    scope = forms.CharField(required=False)
    reason = forms.CharField(required=False, max_length=MAX_TEXT_LENGTH)
