"""The form of a new import, and that of a preview's options."""

from copy import deepcopy
from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth.models import Group

from retrieval.archive.models import DEFAULT_COLLECTION, Collection
from retrieval.core.options import Option
from retrieval.ingest.models import Import
from retrieval.ingest.options import OFFERED, ColumnOption, ColumnsOption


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
        """The arguments of ``services.draft``."""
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
    """The options that a preview offers, which are the arguments of ``services.adjust``."""

    def __init__(self, record: Import, *args: Any) -> None:
        super().__init__(*args)
        self.initial = record.chosen | {"label_file": record.options.labels}
        choices = record.preview["choices"]
        fields = {"label_file": _menu("Label file", choices.get("label_file"))}
        fields |= {name: _control(option, choices.get(name)) for name, option in OFFERED.items()}
        if not (record.preview.get("patients") or record.options.issuer):
            del fields["issuer"]
        if record.options.labels.startswith("/"):  # It was uploaded beside the images.
            del fields["label_file"], fields["folder_labels"]
        shown = [(name, field) for name, field in fields.items() if field]
        # A list of tick boxes takes a whole row, so those come last.
        self.fields = dict(sorted(shown, key=lambda pair: pair[1].widget.use_fieldset))


def _control(option: Option, columns: list[tuple[str, str]] | None) -> forms.Field | None:
    """The option's field on the page. One that picks columns has none if none is on offer."""
    if isinstance(option, ColumnOption):
        return _menu(str(option.label), columns)
    if isinstance(option, ColumnsOption):
        boxes = forms.MultipleChoiceField(
            label=option.label,
            help_text=option.warning,
            choices=columns or [],
            required=False,
            widget=forms.CheckboxSelectMultiple,
        )
        return boxes if columns else None
    field = deepcopy(option)
    field.help_text = ""  # On the page, the label says enough.
    if isinstance(field, forms.CharField):
        field.widget.attrs["hx-preserve"] = True  # A new preview keeps what is being typed.
    return field


def _menu(label: str, choices: list[tuple[str, str]] | None) -> forms.Field | None:
    if choices is None:
        return None
    return forms.ChoiceField(label=label, choices=[("", "automatic"), *choices], required=False)
