import pytest
from django.core.management import CommandError, CommandParser, call_command

from features.errors import UserError
from retrieval.core.options import Choice, Number, Options, Switch, Text, TextList


class Export(Options):
    issuer = Text("Issuer", "who gave out 100% of the ids", max_length=5)
    columns = TextList("Columns", flag="--column", metavar="N")
    leave_out = Choice("Leave out", values=["image", "patient"], initial="patient")
    seed = Number("Seed", min_value=0)
    dry_run = Switch("Dry run")


def flags(*words):
    parser = CommandParser()
    Export.add_flags(parser)
    assert "100% of" in parser.format_help()
    return Export.from_flags(vars(parser.parse_args(words)))


def test_the_flags_the_page_and_the_api_give_the_same_values():
    wanted = {"issuer": "a", "columns": ["x", "y"], "leave_out": "image", "seed": 0}
    wanted["dry_run"] = True
    page = Export(wanted | {"columns": "x, y", "seed": "0", "dry_run": "on"})
    api = Export.serializer()(data=wanted)
    assert page.is_valid()
    assert api.is_valid()
    line = "--issuer a --column x --column y --leave-out image --seed 0 --dry-run"
    assert flags(*line.split()) == page.cleaned_data == api.validated_data == wanted


def test_a_flag_that_is_not_given_has_its_default_and_a_repeated_one_is_not_split():
    empty = {"issuer": "", "leave_out": "patient", "seed": None, "dry_run": False}
    assert flags("--column", "Body part") == empty | {"columns": ["Body part"]}


@pytest.mark.parametrize(("name", "value"), [("issuer", "longer"), ("seed", "-1")])
def test_a_limit_holds_for_all_three(name, value):
    with pytest.raises(UserError, match=f"--{name}: Ensure"):
        flags(f"--{name}={value}")
    api = Export.serializer()(data={name: value})
    assert not api.is_valid()
    assert list(api.errors) == list(Export({name: value}).errors) == [name]


def test_a_flag_offers_only_its_choices():
    with pytest.raises(CommandError, match="invalid choice"):
        flags("--leave-out", "study")


def test_a_command_without_set_does_not_take_it_for_djangos_settings():
    with pytest.raises(CommandError, match="unrecognized arguments: --set"):
        call_command("query", "knee.png", "--set", "strength=0")
