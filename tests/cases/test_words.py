import json
from io import StringIO

import hypothesis
import numpy as np
import pytest
from django.core.management import CommandError, call_command
from hypothesis import strategies as st

from features.errors import UserError
from retrieval.archive.categories import map_term
from retrieval.archive.findings import Statement, set_findings, set_notes
from retrieval.archive.images import delete_images, set_held
from retrieval.archive.labels import Given, set_labels, set_predictions
from retrieval.archive.models import Image, Source
from retrieval.archive.rows import among
from tests.cases.conftest import add_case, found, hits

WORDS = {
    "": "abcdef",
    "fractured hand": "a",
    "HANDS with fractures": "a",
    "fracture": "acde",
    'fracture -"no fracture"': "acd",
    "arm -hand": "c",
    "arm not hand": "c",
    "hand or feet": "abd",
    "without fracture": "be",
    "not hand or elbow": "def",
    "hand without fracture": "b",
    "phalanx": "d",
    "odem": "e",
    "pleural thickened": "e",
    "cast place": "cf",
    '"cast in place"': "c",
    "“place of": "f",
    "left hand": "a",
    "radiographs of women": "ad",
    "no findings": "b",
    '"no finding"': "b",
    "lateral": "c",
    "c_1.png": "c",
    "the": "f",
    "%": "",
    "' OR 1=1; -- NEAR(\" * & :* \\ 骨折": "",
}
FILTERS = [
    ({"category": "arm", "finding": "Fracture"}, "ac"),
    ({"absent": "Fracture"}, "b"),
    ({"side": "right"}, "b"),
    ({"sex": "female", "age": "40-49"}, "d"),
    ({"date": "2019"}, "ab"),
    ({"date": "2019-12..2020-01-01"}, "bc"),
    ({"date": "..2019-03"}, "a"),
    ({"date": "2019-03-26.."}, "bc"),
    ({"split": "test"}, "a"),
    ({"source": "imported"}, "abcde"),
    ({"source": "none"}, "f"),
    ({"view": "frontal"}, "e"),
    ({"words": "halang"}, "d"),
]


def counts(match="", **given):
    facets = hits(match, **given).facets()
    return {facet.option: {each.name: each.images for each in facet.counts} for facet in facets}


def test_words_and_filters(cases):
    assert {words: found(words) for words in WORDS} == WORDS
    assert [(given, found(**given)) for given, _ in FILTERS] == FILTERS
    assert found(str(cases["d"])) == found(f"#{cases['d']}") == "d"


def test_a_word_does_not_find_the_category_that_denies_it(empty):
    add_case(empty, "a", "Fractured")
    add_case(empty, "b", "Non_fractured")
    asked = "fracture", "non-fractured", "non fractured", "not fractured"
    assert list(map(found, asked)) == ["a", "b", "b", "b"]


def test_a_denial_reaches_to_the_end_of_its_finding(empty):
    names = "pleural_thickening", "effusion", "fracture"
    add_case(empty, "a", "chest", [Statement(name, True) for name in names])
    add_case(empty, "b", "chest", [Statement(name, False) for name in names])
    add_case(empty, "c", "hand", [Statement("effusion", False), Statement("fracture", True)])
    add_case(empty, "d", "hand", notes="No acute fracture.")
    wanted = {
        "no pleural thickening": "b",
        "not pleural thickening chest xray": "b",
        "without pleural effusion": "bc",
        "no acute fracture": "bd",
        "no acute fracture hand": "d",
        "no effusion or pleural thickening": "b",
        "no effusion fracture": "c",
        "no chest, fracture": "cd",
        "without chest with fracture": "cd",
        "not chest fracture": "cd",
    }
    assert {words: found(words) for words in wanted} == wanted


def test_a_findings_full_name_finds_its_short_one(empty):
    for name, finding in zip("abc", ("Effusion", "Pleural_Thickening", "Edema"), strict=True):
        add_case(empty, name, "chest", [Statement(finding, True)])
    add_case(empty, "d", "chest", [Statement("Effusion", False)])
    add_case(empty, "e", "chest", notes="Small pleural effusions.")
    add_case(empty, "f", "knee", notes="Joint effusion.")
    wanted = {
        "pleural effusion": "ae",
        'chest "pleural effusions"': "ae",
        "pulmonary oedema or pleural effusion": "ace",
        'chest -"pleural effusion"': "bcd",
        "-pleural effusion": "bcdf",
        "-pleural thickening": "acdef",
        "-knee effusion": "ae",
        "pleural effusion -pulmonary edema": "ae",
        "pleural thickening or pleural effusion": "abe",
        "edema or pleural thickening": "bc",
        "not pleural effusion": "d",
        "pleural": "be",
        "pleural edema": "",
    }
    assert {words: found(words) for words in wanted} == wanted
    [term] = hits("pleural effusion").terms
    assert str(term) == "“pleural effusion”: finding: effusion, or in the notes"


@pytest.mark.parametrize("option", ["match", "words"])
def test_a_terminals_other_encoding_is_refused(option, cases):
    with pytest.raises(UserError, match="not UTF-8"):
        hits(**{option: "\udcd6dem_1"})


def test_it_says_how_it_understood_the_words(cases):
    assert list(map(str, hits("fractured arms -left elbw").terms)) == [
        "“fractured”: finding: fracture, or in the notes",
        "“arms”: category: arm",
        "not “left”: side: left",
        "“elbw”: no match. Try elbow",
    ]


@pytest.mark.parametrize(
    "given",
    [{"date": "2019-13"}, {"date": "2020..2019"}, {"date": "today"}, {"sex": "x"}, {"match": "\0"}],
)
def test_a_bad_value_is_refused(given, empty):
    with pytest.raises(UserError):
        hits(**given)


def test_a_facet_counts_under_all_filters_but_its_own(cases):
    assert counts("arm", side="left") == {
        "category": {"arm": 1, "arm/hand": 1},
        "finding": {"fracture": 1},
        "side": {"left": 1, "right": 1},
        "sex": {"female": 1},
        "date": {"2019": 1},
        "split": {"test": 1},
        "source": {"Imported": 1},
    }
    for facet in hits("fracture").facets(whole_tree=True):
        for count in facet.counts:
            assert len(found("fracture", **{facet.option: count.value})) == count.images


def test_hits_and_counts_follow_every_change(cases, empty):
    assert (found("hand"), found("cast"), counts()["absent"]) == ("ab", "cf", {"fracture": 1})
    set_labels(empty, {cases["a"]: [Given("knee", Source.CONFIRMED)]})
    set_findings(empty, {cases["b"]: [Statement("nodule", True)]})
    set_notes(empty, {cases["c"]: "", cases["d"]: "casts"})
    assert [found(words) for words in ("hand", "nodular", "cast")] == ["b", "b", "df"]
    assert ("absent" in counts(), found(source="confirmed")) == (False, "a")
    set_predictions(empty, {cases["f"]: {"knee": 0.9}})
    assert (found("knee"), found(source="predicted")) == ("af", "f")
    set_held(Image.objects.get(pk=cases["d"]), True)
    assert (found("cast"), "age" in counts()) == ("f", False)
    delete_images(empty, [cases["f"]])
    add_case(empty, "g", "thorax", notes="cast")
    assert found("cast") == "g"
    map_term(empty.categories.get(text="thorax"), "chest")
    assert found("chest") == found("thorax") == "eg"


def test_the_command_prints_a_line_for_each_image(cases):
    def lines(*arguments):
        call_command("find", "--json", *arguments, stdout=(out := StringIO()))
        return list(map(json.loads, out.getvalue().splitlines()))

    own = {"id": cases["a"], "name": "a_1.png", "labels": ["arm/hand"], "findings": ["fracture"]}
    assert lines("fractured", "hand") == [own | {"predicted": []}]
    assert [line["id"] for line in lines("--finding", "fracture", "--", "-hand")] == [cases["c"]]
    with pytest.raises(CommandError, match="no images of the category"):
        lines("--category", "tail")


@hypothesis.given(st.sets(st.integers(5, 20)), st.lists(st.integers(0, 30)))
def test_among_is_membership(ids, members):
    mask = among(np.array(sorted(ids), np.int64), np.array(members, np.int64))
    assert mask.tolist() == [each in members for each in sorted(ids)]
