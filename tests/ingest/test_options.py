"""Each option is declared once, and reaches the stored import by every way."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from retrieval.ingest import services
from retrieval.ingest.models import Import
from retrieval.ingest.options import OFFERED, ImportOptions, Refused
from tests.ingest.archives import png, zipped

FILES = {"1.png": png(1), "labels.csv": "image,label,patient,seen,remark\n1,hand,P1,fracture,old\n"}
CHOSEN = {
    "id_column": ["image"],
    "label_column": ["label"],
    "finding_columns": ["seen"],
    "note_columns": ["remark"],
    "patient_column": ["patient"],
    "split": "test",
    "issuer": "Ward 3",
    "update_labels": True,
}
PAGE = {"role:labels.csv:4": "finding", "role:labels.csv:5": "note", "with_choices": "on"}
PAGE |= {name: CHOSEN[name] for name in ("split", "issuer", "update_labels")}


@pytest.fixture
def draft(admin, tmp_path):
    data = zipped(tmp_path / "a.zip", FILES).read_bytes()
    return services.draft(admin, archive=SimpleUploadedFile("a.zip", data))


def stored():
    return {name: getattr(Import.objects.get().options, name) for name in CHOSEN}


def test_the_command_takes_the_options(run_import):
    flags = []
    for name, value in CHOSEN.items():
        flag = OFFERED[name].flag_for(name)
        flags += [flag] if value is True else [flag, value[0] if isinstance(value, list) else value]
    run_import(FILES, *flags)
    assert stored() == CHOSEN


def test_the_api_takes_the_options_and_a_blank_split(draft, admin, api):
    api(admin).patch(f"/api/v1/imports/{draft.pk}/", CHOSEN, format="json")
    assert stored() == CHOSEN
    api(admin).patch(f"/api/v1/imports/{draft.pk}/", {"split": ""}, format="json")
    assert stored() == CHOSEN | {"split": ""}


def test_the_start_button_takes_the_options(draft, admin, as_user):
    as_user(admin).post(f"/imports/{draft.pk}/start/", PAGE)
    assert (stored(), Import.objects.get().stage) == (CHOSEN, "started")


def test_a_slow_preview_does_not_change_an_import_that_has_started(draft, admin, as_user):
    as_user(admin).post(f"/imports/{draft.pk}/start/", PAGE)
    services.adjust(draft, **CHOSEN)
    with pytest.raises(Refused, match="has started"):
        services.adjust(draft, issuer="Ward")
    assert stored() == CHOSEN


def test_a_stored_import_gets_the_defaults_of_newer_options():
    options = Import(chosen={"source": "/scans", "split": "test"}).options
    assert options == ImportOptions("/scans", split="test")
    assert (options.issuer, options.note_columns, options.folder_labels) == ("", [], False)
