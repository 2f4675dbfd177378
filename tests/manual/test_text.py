"""What the manual names exists: pages, commands, functions, endpoints and settings."""

import re
from pkgutil import resolve_name

import pytest
from django.core.management import get_commands, load_command_class
from drf_spectacular.generators import SchemaGenerator

from tests.manual.pages import PAGES, PROJECT, text


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        target = PAGES[page].parent / (path or page)
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", text("README.md")))
    assert listed == PAGES.keys() - {"README.md"}


def test_commands_in_the_prose_have_the_options_that_it_gives_them():
    mentions = re.findall(r"`irma ([a-z_]+)([^`]*)`", "".join(map(text, PAGES)))
    assert len(mentions) > 20
    for name, rest in mentions:
        usage = load_command_class(get_commands()[name], name).create_parser("irma", name)
        assert all(flag in usage.format_help() for flag in re.findall(r"--[\w-]+", rest)), rest


def test_each_equation_names_a_function():
    table = text("methods.md").split("## Where each equation is")[1].split("\n## ")[0]
    names = re.findall(r"`(\w+\.[\w.]+)`", table)
    assert len(names) > 20
    assert all(callable(resolve_name(f"features.{name}")) for name in names)


def test_the_listed_endpoints_are_in_the_schema():
    paths = SchemaGenerator().get_schema(public=True)["paths"]
    known = {(m.upper(), re.sub(r"{\w+}", "*", path)) for path in paths for m in paths[path]}
    listed = {
        (method, "/api/v1/" + re.sub(r"[A-Z]+", "*", path))
        for methods, path in re.findall(r"`([A-Z]{3}[A-Z, ]*) ([a-z][^`?]*)", text("api.md"))
        for method in methods.split(", ")
    }
    assert len(listed) > 90
    assert not listed - known


def test_every_variable_that_the_settings_read_is_described():
    source = (PROJECT / "irma_web/settings.py").read_text("utf-8")
    read = set(re.findall(r'\("(IRMA_\w+|\w+_URL)"', source))
    assert len(read) > 20
    assert not read - set(re.findall(r"`(\w+)`", text("settings.md")))
