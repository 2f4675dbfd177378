"""The manual's examples run, its commands exist and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import get_commands, load_command_class

from tests.server import Server

PROJECT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]}


def blocks(page, language=r"\w*"):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text())
    for path, anchor in links:
        target = PAGES[page].parent / (path or page)
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES["README.md"].read_text()))
    assert listed == PAGES.keys() - {"README.md"}


def test_every_command_is_one_that_irma_accepts():
    scripts = "\n".join(block for page in PAGES for block in blocks(page)).replace("\\\n", " ")
    lines = re.findall(
        r"^(?:\$ )?(?:\w+=\S+ )*irma ([^>|\n]*)", re.sub(r"\$\(.*?\)", "", scripts), re.M
    )
    assert len(lines) > 30
    for line in lines:
        line = (
            line.replace("[", "").replace("]", "").replace("VERSION", "1").replace(" L ", " label ")
        )
        name, *arguments = shlex.split(line, comments=True)
        parser = load_command_class(get_commands()[name], name).create_parser("irma", name)
        parser.parse_args(arguments)


def test_the_notebook_examples_run(capsys):
    exec("\n".join(blocks("python.md", "python")), {})
    assert float(capsys.readouterr().out.split()[0]) < 0.2


def test_the_shell_examples_run_on_the_demo(tmp_path):
    script = "".join(blocks("api.md", "sh") + blocks("methods.md", "sh"))
    with Server(tmp_path / "data") as server:
        server.start("--demo")
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        run = subprocess.run(
            ["sh", "-ec", script.replace("irma evaluate", "irma evaluate --collection demo")],
            env=server.environment | {"IRMA": server.url, "PATH": path},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert run.returncode == 0, run.stderr
    assert len(re.findall(r'"posteriors": ?\[\{"category": ?"chest"', run.stdout)) == 2
    assert len(re.findall(r"^Run \d", run.stdout, re.M)) == 4
