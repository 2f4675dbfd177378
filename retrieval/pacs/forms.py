"""A DICOMweb search, as the page, the API and the command take it."""

from typing import Any

from django import forms

from features.imaging.modalities import MODALITIES
from retrieval.pacs.configuration import Server, configured

_DAY = forms.DateInput({"type": "date"})


class SearchForm(forms.Form):
    """It has no field for a patient, because a search is kept with its job."""

    server = forms.ChoiceField(error_messages={"invalid_choice": "No such server is configured."})
    since = forms.DateField(label="Studies from", required=False, widget=_DAY)
    until = forms.DateField(label="to", required=False, widget=_DAY)
    modality = forms.ChoiceField(
        choices=[("", "The collection's"), *((name, name) for name in sorted(MODALITIES))],
        required=False,
    )

    def __init__(self, data: Any = None) -> None:
        super().__init__(data)
        self.servers = [(server.name, server.name) for server in configured(Server)]
        self.fields["server"].choices = self.servers  # type: ignore[attr-defined]

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and since > until:
            self.add_error("until", "The last day is before the first.")
