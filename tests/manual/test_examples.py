"""Each page's examples run, in their order, on an archive of phantoms."""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

import pytest
from django.core.management import call_command, get_commands, load_command_class

from features.engine.methods import catalogue
from retrieval.operations.backup.archive import KEYS
from tests.manual import scene
from tests.manual.pages import IRMA, PAGES, PROJECT, examples
from tests.server import Server

#: Commands that are only parsed here, and why.
NOT_RUN = {
    "serve": "It never returns.",
    "worker": "It never returns.",
    "receive_dicom": "It never returns.",
    "import_dicomweb": "It needs a DICOMweb server.",
    "download_encoder": "It needs the model hub.",
    "status": "It reports a fault unless a worker is running.",
}
#: An id that only the reader's own archive has, and the one that it is here.
STAND_INS = {"--undo 7": "--undo 1"}
#: What each page's examples print, in this order.
PRINTED = {
    "README.md": ["4 imported", "left knee, AP", "16 samples of default"],
    "accounts.md": ['"results"'],
    "api.md": ['"posteriors":[{"category":"chest"', '"posteriors": [{"category": "chest"'],
    "backup.md": ["holds 16 images", "16 images are restored", "is sound"],
    "best.md": ["left knee, AP"],
    "cohorts.md": ["images to chests.zip", "imported"],
    "evaluation.md": ["8 references of default (train + development)", "Their system", "Run 7"],
    "features.md": ["24 computed", "2 inserted", "Removed"],
    "finding-cases.md": ['"name": "chest-0.png"', "limbs-4.png"],
    "importing.md": [
        "Finding fracture: 2 present, 2 absent, 1 outlined",
        "note: remark",
        "note: remark",
        "Patients: 4",
        "12 imported",
        "12 images removed",
        '"ward-3"',
    ],
    "labels.md": ['"chest-0.png","1123-110-500-000"', "12 already there"],
    "methods.md": ["tangent (sides=2, size=16)", "Run 4: idm"],
    "networks.md": ['<network name="my-baseline"', "Run 1: profile"],
    "optimisation.md": ["693 points", "tuned", "6 points"],
    "papers.md": ["4 imported", "16 images", "Table 1"],
    "privacy.md": ["Images deleted: 2", "would go: 1", "Images deleted: 1"],
    "python.md": ["0.0\n"],
    "regions.md": ["left knee, AP", " at 0."],
    "searching.md": ["left knee, AP"],
}


class Terminal:
    """Runs examples in the current folder, and keeps the variables that they set."""

    def __init__(self, request):
        self.request, self.variables, self.names = request, {}, scene.python_names()

    def python(self, code):
        if "@method" in code:  # The source of the example package, which is loaded already.
            return ""
        with redirect_stdout(io.StringIO()) as output:
            exec(code, self.names)
        return output.getvalue()

    def curl(self, line):
        url = self.request.getfixturevalue("live_server").url
        line = line.replace("http://127.0.0.1:8000", "$IRMA")
        assert "$IRMA" in line, "It would leave the test's own server."
        self.variables.setdefault("TOKEN", in_process("create_token", "admin", "--role", "admin"))
        given = self.variables | {"IRMA": url, "PATH": os.environ["PATH"]}
        return printed(subprocess.run(line, shell=True, env=given, capture_output=True, text=True))

    def irma(self, line):
        for written, here in STAND_INS.items():
            line = line.replace(written, here)
        parts = IRMA.fullmatch(line)
        name, *arguments = shlex.split(parts["arguments"])
        if name in NOT_RUN:
            command = load_command_class(get_commands()[name], name)
            command.create_parser("irma", name).parse_args(arguments)
            return ""
        if variables := dict(each.split("=") for each in parts["variables"].split()):
            # Another data folder is another installation, and so needs a process.
            elsewhere = Server(Path("elsewhere"), PYTHONPATH=str(PROJECT), **variables)
            output = printed(elsewhere.irma(name, *arguments))
        else:
            output = in_process(name, *arguments)
        if parts["file"]:
            Path(parts["file"]).write_text(output, "utf-8")
        if parts["variable"]:
            self.variables[parts["variable"]] = parts["prefix"] + output
        return output


def in_process(*arguments):
    call_command(*arguments, stdout=(output := io.StringIO()), stderr=io.StringIO())
    return output.getvalue().rstrip("\n")


def printed(process):
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def example_package():
    """As if `irma-profile` were installed. Decoders that start from now on find it too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(PROJECT / "docs/examples/irma-profile")
        import_module("irma_profile")
        yield
    del catalogue()["profile"], sys.modules["irma_profile"]


@pytest.fixture
def terminal(request, example_package, tiny_encoder, data_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("retrieval.ingest.demo.PER_REGION", 2)
    monkeypatch.chdir(tmp_path)
    for name in KEYS:
        shutil.copy(Path(os.environ["IRMA_DATA_DIR"], name), data_folder)
    scene.fill_archive()
    scene.write_files(tmp_path, data_folder)
    return Terminal(request)


@pytest.mark.django_db(transaction=True, reset_sequences=True)
@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))])
def test_the_examples_run(page, terminal):
    output = "\n".join(getattr(terminal, kind)(code) for kind, code in examples(page))
    assert re.search(".*".join(map(re.escape, PRINTED.get(page, []))), output, re.S), output


def test_every_command_has_an_example():
    lines = [code for page in PAGES for kind, code in examples(page) if kind == "irma"]
    shown = {IRMA.fullmatch(line)["arguments"].split()[0] for line in lines}
    ours = {name for name, app in get_commands().items() if app.startswith(("irma", "retrieval"))}
    assert not ours - shown
