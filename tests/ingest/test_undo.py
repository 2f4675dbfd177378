import itertools

import pytest
from django.core.management import call_command

from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import Category, Image
from tests.ingest.archives import png, stored


def undo(result):
    call_command("import_archive", "--undo", str(result["id"]))


def labelled(**labels):
    table = "image,label\n" + "".join(f"{name},{label}\n" for name, label in labels.items())
    return {name: png(ord(name)) for name in labels} | {"labels.csv": table}


def test_undo_leaves_nothing_behind(run_import, data_folder):
    undo(run_import(labelled(a="chest/pa", b="hand") | {"copy": png(ord("a"))}))
    assert (stored(), Category.objects.count()) == ({}, 0)
    assert list(data_folder.glob("files/originals/*/*")) == []


def test_undo_restores_what_was_replaced_or_filled(run_import):
    run_import(labelled(a="chest", b=""))
    undo(run_import(labelled(a="spine", b="hand", c="knee"), "--update-labels", "--split", "test"))
    assert stored() == {"a": ["chest"], "b": []}
    assert {image.split for image in Image.objects.all()} == {""}


@pytest.mark.parametrize("order", list(itertools.permutations(range(3), 2)))
def test_what_remains_is_what_the_remaining_import_brought(run_import, order):
    names = ["chest", "spine", "hand"]
    results = [run_import(labelled(a=name), "--update-labels") for name in names]
    for index in order:
        undo(results[index])
    (last,) = set(range(3)) - set(order)
    assert stored() == {"a": [names[last]]}
    undo(results[last])
    assert stored() == {}


def test_a_label_that_a_person_changed_since_stands(run_import):
    run_import(labelled(a="chest"))
    second = run_import(labelled(a="spine"), "--update-labels")
    image = Image.objects.get()
    set_labels(image.collection, {image.pk: [Given("ribs", "confirmed")]})
    undo(second)
    assert stored() == {"a": ["ribs"]}
