import io
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest
from django.core.management import CommandError, call_command

from features.engine.memory import Collection
from features.engine.methods import catalogue
from features.engine.types import TYPES
from features.experiments import experiments
from features.phantoms import REGIONS, phantom
from retrieval.pipeline import models
from retrieval.pipeline.experiments import find
from tests.workbench.networks import NETWORKS, bind, figure_2, save


def upload(client, data, **fields):
    return client.post(f"{NETWORKS}import/", {"file": io.BytesIO(data), **fields})


def exported(*arguments):
    out = io.StringIO()
    call_command("export_xml", *arguments, stdout=out)
    return out.getvalue().encode()


@pytest.fixture(scope="module")
def phantoms():
    return [phantom(region, seed, side=64) for region in REGIONS for seed in range(2)]


@pytest.mark.parametrize("name", experiments())
def test_built_in_survives_with_identical_results(api, developer, phantoms, with_encoder, name):
    with_encoder()
    client = api(developer)
    data = client.get(f"/api/v1/experiments/{name}/xml/").content
    assert upload(client, data, name="copy").status_code == 201
    query, *references = phantoms
    pictures, codes = [each.pixels for each in references], [each.code for each in references]
    original, copy = (
        Collection(pictures, codes).searcher(find(each).network)(query.pixels)
        for each in (name, "copy")
    )
    assert find("copy").network == experiments()[name]
    np.testing.assert_array_equal(copy.distances.values, original.distances.values)
    assert copy.posteriors.ranked() == original.posteriors.ranked()


def test_network_keeps_its_layout_and_text(api, developer, colleague):
    definition = figure_2() | {"description": 'Schädel <b> & "Hände"'}
    saved = save(api(developer), definition, layout={"scaled": [10, -20], "sink:distances": [0, 5]})
    upload(api(colleague), exported("network", "mine"))
    copy = models.Network.objects.get(author=colleague)
    assert (copy.definition, copy.layout) == (definition, saved.json()["layout"])
    with pytest.raises(CommandError, match="Several users"):
        exported("network", "mine")


def test_commands_carry_an_experiments_settings(api, developer, tmp_path):
    bind(api(developer), size=64, classifier="knn")
    file = tmp_path / "mine.xml"
    file.write_bytes(exported("experiment", "mine"))
    with pytest.raises(CommandError, match="There is an experiment named mine"):
        call_command("import_xml", file)
    call_command("import_xml", file, name="copy", user="developer")
    assert find("copy").plan.key == find("mine").plan.key != find("tamura").plan.key


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_from_a_windows_editor_reads_the_same(as_user, developer, encoding):
    text = exported("experiment", "tamura").decode().replace("\n", "\r\n")
    data = text.replace("utf-8", encoding.removesuffix("-sig")).encode(encoding)
    form = {"file": io.BytesIO(data), "name": "copy"}
    assert as_user(developer).post("/networks/import/", form).url == "/networks/experiments/copy/"
    assert find("copy").network == experiments()["tamura"]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("", "", "tamura is a built-in experiment"),
        ('method="tamura"', 'method="os.system"', "no method named os.system"),
        ('"scale" version="1"', '"scale" version="99"', "for version 99 of scale"),
        ('format="1"', 'format="2"', "in format 2"),
        ("<experiment", '<!DOCTYPE e [<!ENTITY a "b">]><experiment', "has a DOCTYPE"),
        ("<sink", "<script>print(1)</script><sink", "<network> cannot contain <script>"),
        ("</experiment>", "", "not XML: no element found: line"),
        ("utf-8", "nonsense", "not XML"),
        ('name="size"', 'name="method"', "scale has no parameter named method"),
        ('value="256"', 'value="large"', "scaled: size must be a whole number"),
        ('name="histograms"', 'name="histogram"', "two of <node> named histogram"),
        (' source="ROOT"', "", "lacks the attribute source"),
        ("<sink", '<position name="scaled" x="nan" y="0"/><sink', "two numbers"),
        pytest.param("<sink", " " * 2**20 + "<sink", "larger than 1 MB", id="large"),
    ],
)
def test_bad_file_is_refused_and_leaves_nothing(api, developer, old, new, reason):
    data = exported("experiment", "tamura").replace(old.encode(), new.encode())
    assert reason in upload(api(developer), data).json()["detail"]
    assert not models.Network.objects.exists()


def test_methods_and_types_export_but_do_not_import(api, developer):
    client = api(developer)
    data = client.get("/api/v1/methods/xml/").content
    methods, types = fromstring(data), fromstring(exported("types"))
    assert {method.get("name") for method in methods} == catalogue().keys()
    assert methods.find("*[@name='scale']/parameter[@name='size']").get("high") == "320"
    assert {kind.get("name") for kind in types} == TYPES.keys()
    assert types.find("*[@name='histogram']").get("parent") == "vector"
    assert "come from installed packages" in upload(client, data).json()["detail"]
