import pytest

from features.codes import Level, class_at, is_clutter, parse_code


@pytest.mark.parametrize(
    "text",
    [
        "1121-120-91a-700",
        "112112091a700",
        " 1121 120 91a 700\n",
        "1121 - 120 - 91A - 700",
        "1121\u2013120\u201391a\u2013700",
    ],
)
def test_every_spelling_gives_one_code(text):
    assert parse_code(text) == "1121-120-91a-700"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "thoracolumbar",
        "hand-lat-lft-old",
        "5thmetatarsal",
        "2019-jan-lft-old",
        "1121-120-942",
        "1121-120-942-7000",
        "112-1120-942-700",
        "1121-120-94*-700",
    ],
)
def test_other_text_is_no_code(text):
    assert parse_code(text) is None


def test_capital_c_is_clutter_only_as_a_whole_axis():
    assert parse_code("CCCCCCCCCCCCC") == "CCCC-CCC-CCC-CCC"
    assert parse_code("1121-CCC-31C-ccc") == "1121-CCC-31c-ccc"
    assert is_clutter("CCCC-CCC-CCC-CCC")
    assert not is_clutter("1121-CCC-31c-ccc")


@pytest.mark.parametrize("text", ["1124-410-62*-6*5", "****-***-***-***"])
def test_a_prediction_may_hold_stars(text):
    assert parse_code(text, prediction=True) == text


@pytest.mark.parametrize(
    ("label", "classes"),
    [
        ("1121-230-942-700", ["1121-230-942-700", "limbs", "1121", "230", "942", "700"]),
        ("1121-CCC-800-700", ["1121-CCC-800-700", "abdomen", "1121", None, "800", "700"]),
        ("1121-120-100-700", ["1121-120-100-700", None, "1121", "120", "100", "700"]),
        ("CCCC-CCC-CCC-CCC", [None] * 6),
        ("left knee", ["left knee", *[None] * 5]),
        ("chest", ["chest", "chest", *[None] * 4]),
    ],
)
def test_a_label_has_a_class_at_the_levels_it_speaks_of(label, classes):
    assert [class_at(label, level) for level in Level] == classes
