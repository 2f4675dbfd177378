from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth.models import Group

from retrieval.archive.label_files import SPLITS
from retrieval.archive.models import DEFAULT_COLLECTION, Collection
from retrieval.ingest.models import Import
from retrieval.ingest.options import LONGEST_ISSUER

SPLIT_CHOICES = [(split, split) for split in dict.fromkeys(SPLITS.values())]


class ImportForm(forms.Form):
    archive = forms.FileField(label="A ZIP or tar", required=False)
    folder = forms.CharField(label="or a folder on the server", required=False)
    labels = forms.FileField(
        label="Label file",
        required=False,
        help_text="CSV, text or a workbook. One that lies among the images is found by itself.",
    )
    code_table = forms.FileField(
        label="Code table", required=False, help_text="Gives IRMA codes their names."
    )
    existing = forms.ChoiceField(label="Collection", required=False)
    name = forms.CharField(label="Its name", required=False, max_length=50)
    access = forms.ChoiceField(
        label="Who sees it?",
        choices=[("open", "Everyone who logs in"), ("groups", "Only these groups")],
        required=False,
        widget=forms.RadioSelect,
    )
    groups = forms.ModelMultipleChoiceField(
        Group.objects.order_by("name"), required=False, widget=forms.CheckboxSelectMultiple
    )

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        names = list(Collection.objects.filter(synthetic=False).values_list("name", flat=True))
        choices = [*((name, name) for name in names), ("", "A new collection")]
        self.fields["existing"].choices = choices  # type: ignore[attr-defined]
        self.initial["existing"] = DEFAULT_COLLECTION if DEFAULT_COLLECTION in names else ""
        self.initial["name"] = "" if DEFAULT_COLLECTION in names else DEFAULT_COLLECTION
        self.roots = settings.IRMA_IMPORT_ROOTS

    def clean(self) -> dict[str, Any]:
        """The arguments of ``drafts.draft``."""
        data = self.cleaned_data
        sources = {name: data.get(name) for name in ("archive", "folder", "labels", "code_table")}
        if data.get("existing"):
            return sources | {"collection": data["existing"]}
        groups = [group.name for group in data.get("groups", []) if data.get("access") == "groups"]
        if Collection.objects.filter(name=data.get("name")).exists():
            self.add_error("name", "There is a collection of that name already.")
        if not groups and data.get("access") != "open":
            self.add_error("access", "Open it to everyone, or choose at least one group.")
        return sources | {"collection": data.get("name"), "groups": groups}


class ChoicesForm(forms.Form):
    """The options that a preview offers: the arguments of ``drafts.adjust``."""

    label_file = forms.ChoiceField(required=False)
    id_column = forms.ChoiceField(label="Column of image ids", required=False)
    label_column = forms.ChoiceField(label="Column of labels", required=False)
    finding_columns = forms.MultipleChoiceField(
        label="Keep as findings", required=False, widget=forms.CheckboxSelectMultiple
    )
    note_columns = forms.MultipleChoiceField(
        label="Keep as notes",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Everyone who sees the images reads them, so keep no column with names.",
    )
    split = forms.ChoiceField(choices=[("", "none"), *SPLIT_CHOICES], required=False)
    issuer = forms.CharField(
        label="Patient ids' issuer",
        required=False,
        max_length=LONGEST_ISSUER,
        widget=forms.TextInput({"placeholder": "this collection"}),
    )
    folder_labels = forms.BooleanField(label="Every folder is a class", required=False)
    update_labels = forms.BooleanField(label="Replace stored labels that disagree", required=False)

    def __init__(self, record: Import, *args: Any) -> None:
        super().__init__(*args)
        self.initial = record.chosen | {"label_file": record.options.labels}
        offered = record.preview["choices"]
        for name in ("label_file", "id_column", "label_column"):
            if name in offered:
                self.fields[name].choices = [("", "automatic"), *offered[name]]  # type: ignore[attr-defined]
            else:
                del self.fields[name]
        for name in ("finding_columns", "note_columns"):
            field = self.fields.pop(name)
            if name in offered:
                field.choices = offered[name]  # type: ignore[attr-defined]
                self.fields[name] = field
        if not (record.preview.get("patients") or record.options.issuer):
            del self.fields["issuer"]
        if record.options.labels.startswith("/"):
            self.fields.pop("label_file", None)
            del self.fields["folder_labels"]
