"""The form of a new import, and that of a preview's options."""

import re
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, cast

from django import forms
from django.conf import settings
from django.contrib.auth.models import Group
from django.http import QueryDict

from retrieval.archive.models import DEFAULT_COLLECTION, Collection
from retrieval.core.options import Option
from retrieval.ingest.models import Import
from retrieval.ingest.options import COLUMN_OPTIONS, OFFERED, LinesOption, column_options
from retrieval.ingest.plan import LEFT_OUT
from retrieval.ingest.tables.roles import BOX, SIMPLE, Role

ROLE_NAMES: dict[Role, str] = {
    **{role: f"box: {role}" for role in BOX if role not in (Role.WIDTH, Role.HEIGHT)},
    Role.MASK: "mask file",
    Role.ABSENT: "absent finding",
    Role.SOURCE: "label's source",
}


class FilesInput(forms.FileInput):
    allow_multiple_selected = True


class FilesField(forms.FileField):
    widget = FilesInput

    def clean(self, data: Any, initial: Any = None) -> list[Any]:
        return [forms.FileField.clean(self, file) for file in data or ()]


class ImportForm(forms.Form):
    archive = forms.FileField(label="A ZIP or tar", required=False)
    folder = forms.CharField(label="or a folder on the server", required=False)
    labels = FilesField(
        label="Tables",
        required=False,
        help_text="CSV, text, workbooks or COCO. Those among the images are found by themselves.",
    )
    mapping = forms.FileField(
        label="Saved mapping",
        required=False,
        help_text="The columns' roles, as saved from an earlier import's preview.",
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
    new_group = forms.CharField(
        label="A new group",
        required=False,
        max_length=150,
        help_text="Choose its members later, under Manage, Users, Groups.",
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
        sources = {name: data.get(name) for name in ("archive", "folder", "mapping", "code_table")}
        sources["labels"] = data.get("labels", [])
        if data.get("existing"):
            return sources | {"collection": data["existing"]}
        named = [*(group.name for group in data.get("groups", [])), data.get("new_group")]
        groups = sorted({name for name in named if name and data.get("access") == "groups"})
        if Collection.objects.filter(name=data.get("name")).exists():
            self.add_error("name", "There is a collection of that name already.")
        if not groups and data.get("access") != "open":
            self.add_error("access", "Open it to everyone, or choose at least one group.")
        return sources | {"collection": data.get("name"), "groups": groups}


class ChoicesForm(forms.Form):
    """A preview's controls. Once valid, ``options`` has the arguments of ``services.adjust``.

    The page sends each role with its table's name and its column's number, so a form that was drawn
    before the last change still means the same columns.
    """

    def __init__(self, record: Import, *args: Any) -> None:
        super().__init__(*args)
        self.record, self.initial, preview = record, dict(record.chosen), record.preview
        self.tables = deepcopy(preview.get("tables", []))
        for table in self.tables:
            for column in table["columns"]:
                name = f"role:{table['name']}:{column['number']}"
                label = f"Role of {column['heading'] or column['number']}"
                column["field"] = self._menu(name, label, tuple(Role), column["role"])
            cells = ([(cell, c["role"]) for cell in c["first"]] for c in table["columns"])
            table["first"] = list(zip(*cells, strict=True))
        self.pattern = preview.get("path_pattern", "")
        parts = preview.get("sample", "").split("/") if "sample" in preview else []
        stated = [*["*"] * len(parts), *self.pattern.split("/")][-len(parts) :]
        self.parts = [
            (
                part,
                self._menu(f"part:{at}", f"Role of {part}", (Role.IGNORED, *SIMPLE), _role(form)),
            )
            for at, (part, form) in enumerate(zip(parts, stated, strict=False))
        ]
        self.part_forms = stated[: len(parts)]
        hidden = {*COLUMN_OPTIONS.values(), "column", "ignore_table"}
        hidden |= {name for name, needed in self._needed().items() if not needed}
        for name, option in OFFERED.items():
            if name not in hidden or (name in self._needed() and self.initial.get(name)):
                self.fields[name] = _control(option)
        self.settings = [self[name] for name in OFFERED if name in self.fields]
        self.left_out = [
            table for table in preview.get("other_tables", []) if table["reason"] == LEFT_OUT
        ]

    def _needed(self) -> dict[str, object]:
        """Whether each option that is not always of use is of use here."""
        preview = self.record.preview
        roles = {column["role"] for table in self.tables for column in table["columns"]}
        texts = " ".join([preview.get("problem", ""), *preview.get("notices", [])])
        return {
            "issuer": preview.get("patients"),
            "blank": Role.FINDING in roles,
            "uncertain": Role.FINDING in roles,
            "date_order": "--date-order" in texts,
            "keep_masks": preview.get("masks"),
            "folder_labels": not self.record.options.labels,
        }

    def _menu(self, name: str, label: str, roles: Sequence[Role], role: str) -> forms.BoundField:
        self.fields[name] = forms.ChoiceField(
            choices=[(each.value, ROLE_NAMES.get(each, each.value)) for each in roles],
            required=False,
            widget=forms.Select({"aria-label": label, "id": f"role-{len(self.fields)}"}),
        )
        self.initial[name] = role
        return self[name]

    def options(self) -> dict[str, Any]:
        data = self.cleaned_data
        sent = {name for name in self.fields if name in self.data or "with_choices" in self.data}
        options = {name: data[name] for name in OFFERED.keys() & sent}
        if any(data[field.name] not in ("", field.initial) for _, field in self.parts):
            parts = zip(self.parts, self.part_forms, strict=True)
            written = [_part(data[field.name], form) for (_, field), form in parts]
            options["path_pattern"] = re.sub(r"^(\*/)+", "", "/".join(written))
        names = [table["name"] for table in [*self.tables, *self.left_out]]
        if names and "use" in self.data:  # The page sends a blank, so no tick is an answer too.
            ticked = cast(QueryDict, self.data).getlist("use")
            options["ignore_table"] = [name for name in names if name not in ticked]
        used = [t for t in self.tables if t["name"] not in options.get("ignore_table", ())]
        changed = False
        for column in (column for table in used for column in table["columns"]):
            role = data[column["field"].name] or column["role"]
            changed, column["role"] = changed or role != column["role"], role
        # Roles that were spelled out for a table go with that table.
        if changed or (len(used) < len(self.tables) and self.record.options.mapping.columns):
            options |= column_options(used)
        return options


def _role(form: str) -> str:
    """The role in a part of a pattern."""
    found = re.search(r"\{(\w+)\}", form)
    return found[1] if found else Role.IGNORED


def _part(role: str, form: str) -> str:
    if role in ("", _role(form)):
        return form or "*"
    return "*" if role == Role.IGNORED else f"{{{role}}}"


def _control(option: Option) -> forms.Field:
    field = deepcopy(option)
    field.help_text = ""  # On the page, the label says enough.
    if isinstance(field, forms.CharField | LinesOption) and option is not OFFERED["path_pattern"]:
        field.widget.attrs["hx-preserve"] = True  # A new preview keeps what is being typed.
    return field
