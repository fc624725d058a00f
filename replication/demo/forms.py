"""The demo panel's forms."""

from django import forms


class LocationForm(forms.Form):
    location = forms.CharField()


class OutageForm(LocationForm):
    mode = forms.ChoiceField(choices=[(mode, mode) for mode in ("fail", "hang")])


class OperationForm(forms.Form):
    volume = forms.CharField()
    verb = forms.ChoiceField(choices=[(verb, verb) for verb in ("stop", "resume", "reverse")])


class ClientWriteForm(forms.Form):
    volume = forms.CharField()
    side = forms.ChoiceField(choices=[(side, side) for side in ("source", "destination")])
