"""Declares a use case's options once, as a Django form. Its flags and serializer derive from it.

    class Export(Options):
        collection = Text("Collection", "default: all", metavar="C")
        columns = TextList("Columns", "keep this column", metavar="N", flag="--column")

A command calls ``Export.add_flags`` and ``Export.from_flags``, the API uses
``Export.serializer()``, and a page uses the form itself, or a subclass with other widgets.
"""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from django import forms
from django.core.management import CommandParser

from features.errors import UserError

if TYPE_CHECKING:
    from rest_framework.serializers import Serializer

LONGEST_TEXT = 1000


class Option(forms.Field):
    """A field that is optional unless ``required`` is given. Its ``initial`` is its default.

    ``help_text`` is shown by ``--help`` and in the API's schema, and ``example`` in an empty box.
    """

    def __init__(
        self,
        label: str,
        help_text: str = "",
        *,
        metavar: str | None = None,
        flag: str = "",
        example: str = "",
        required: bool = False,
        **field: Any,
    ) -> None:
        self.metavar, self.flag = metavar, flag
        super().__init__(label=label, help_text=help_text, required=required, **field)
        if example:
            self.widget.attrs |= {"placeholder": example, "spellcheck": "false"}

    def flag_for(self, name: str) -> str:
        return self.flag or f"--{name.replace('_', '-')}"

    def flag_arguments(self) -> dict[str, Any]:
        """The keywords of argparse's ``add_argument``."""
        return {"metavar": self.metavar}

    def api_field(self, fields: Any, **common: Any) -> Any:
        """Its counterpart among DRF's ``fields``."""
        raise NotImplementedError


class Text(Option, forms.CharField):
    def __init__(self, *texts: str, max_length: int = LONGEST_TEXT, **option: Any) -> None:
        super().__init__(*texts, max_length=max_length, **option)

    def api_field(self, fields: Any, **common: Any) -> Any:
        return fields.CharField(allow_blank=not self.required, max_length=self.max_length, **common)


class Number(Option, forms.IntegerField):
    def flag_arguments(self) -> dict[str, Any]:
        return {"metavar": self.metavar, "type": int}

    def api_field(self, fields: Any, **common: Any) -> Any:
        return fields.IntegerField(min_value=self.min_value, max_value=self.max_value, **common)


class Switch(Option, forms.BooleanField):
    def flag_arguments(self) -> dict[str, Any]:
        return {"action": "store_true"}

    def api_field(self, fields: Any, **common: Any) -> Any:
        return fields.BooleanField(**common)


class Choice(Option, forms.ChoiceField):
    """One of ``values``. A page offers to choose none if ``blank`` gives the words for that."""

    def __init__(self, *texts: str, values: Iterable[str], blank: str = "", **option: Any) -> None:
        self.values = list(values)
        choices = [(value, value) for value in self.values]
        super().__init__(*texts, choices=[("", blank), *choices] if blank else choices, **option)

    def flag_arguments(self) -> dict[str, Any]:
        return {"metavar": self.metavar, "choices": self.values}

    def api_field(self, fields: Any, **common: Any) -> Any:
        return fields.ChoiceField(self.values, **common)


class TextList(Option):
    """A flag that may be repeated, and a list in the API. A page has one box for all values.

    In that box, the regular expression ``separator`` stands between two values.
    """

    def __init__(self, *texts: str, separator: str = r"[,\s]+", **option: Any) -> None:
        self.separator = separator
        super().__init__(*texts, **option)

    def to_python(self, value: Any) -> list[str]:
        values = re.split(self.separator, value) if isinstance(value, str) else value or ()
        return list(filter(None, map(forms.CharField(required=False).clean, values)))

    def flag_arguments(self) -> dict[str, Any]:
        return {"metavar": self.metavar, "action": "append"}

    def api_field(self, fields: Any, **common: Any) -> Any:
        return fields.ListField(child=fields.CharField(), **common)


class Options(forms.Form):
    """Only the fields that are an ``Option`` become flags and fields of the API."""

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return {name: f for name, f in cls.base_fields.items() if isinstance(f, Option)}

    @classmethod
    def add_flags(cls, parser: CommandParser) -> None:
        for name, option in cls.declared().items():
            parser.add_argument(
                option.flag_for(name),
                dest=name,
                required=option.required,
                help=str(option.help_text or option.label).replace("%", "%%"),
                **option.flag_arguments(),
            )

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> dict[str, Any]:
        """Every option's checked value, or its default. Raises UserError."""
        values = {}
        for name, option in cls.declared().items():
            given = flags.get(name)
            try:
                values[name] = option.clean(option.initial if given is None else given)
            except forms.ValidationError as error:
                raise UserError(f"{option.flag_for(name)}: {' '.join(error.messages)}") from None
        return values

    @classmethod
    def serializer(cls, name: str = "") -> "type[Serializer[Any]]":
        """``name`` is the one in the API's schema. It is the form's own by default."""
        from rest_framework import serializers  # A command does not wait for this import.

        fields = {}
        for key, option in cls.declared().items():
            default = {} if option.initial is None else {"default": option.initial}
            fields[key] = option.api_field(
                serializers, required=option.required, help_text=option.help_text, **default
            )
        about = {"__doc__": cls.__doc__, "__module__": cls.__module__}
        return type(name or cls.__name__, (serializers.Serializer,), fields | about)
