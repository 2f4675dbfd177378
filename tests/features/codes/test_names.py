import re

import pytest

from features.codes import CodeTable, Level, describe

TABLE = """\
***** technique *****
[1] rays
***** direction *****
[1] front
\t[11] back to front
\t\t[110] unspecified
\t\t[11z] on one leg

***** anatomy *****
[5] thorax
[z] wing
\t[z1] tip
***** biosystem *****
[0] unspecified
"""


@pytest.mark.parametrize(
    ("category", "name"),
    [
        ("1123-110-500-000", "chest, PA"),
        ("1121-230-942-700", "left knee, lateral"),
        ("1124-410-610-625", "right breast, oblique"),
        ("1121-115-700-400", "abdomen, PA standing, digestive tract"),
        ("1410-300-200-000", "skull, axial, CT"),
        ("1121-23z-94z-700", "knee, lateral"),
        ("112*-1**-94*-***", "knee, frontal"),
        ("1121-120-***-700", "unknown body part, AP"),
        ("0000-000-000-000", "unspecified body part"),
        ("CCCC-CCC-CCC-CCC", "clutter"),
        ("thoracolumbar", "thoracolumbar"),
        ("500", "500"),
    ],
)
def test_a_code_is_named_by_what_is_known_of_it(category, name):
    assert describe(category) == name


@pytest.mark.parametrize(
    ("category", "level", "name"),
    [
        ("500", Level.ANATOMY, "chest"),
        ("51", Level.ANATOMY, "rib cage"),
        ("1121-230-942-700", Level.DIRECTION, "lateral"),
        ("000", Level.BIOSYSTEM, "unspecified"),
        ("arm", Level.ANATOMY, "arm"),
        ("limbs", Level.REGION, "limbs"),
    ],
)
def test_an_axis_names_its_values_and_prefixes(category, level, name):
    assert describe(category, level) == name


def test_a_table_fills_in_only_what_the_built_in_names_lack():
    table = CodeTable.parse(TABLE)
    assert describe("1123-11z-500-000", table=table) == "chest, PA (on one leg)"
    assert describe("z10", Level.ANATOMY, table) == "wing, tip"


def test_a_table_saved_on_windows_is_the_same_table():
    assert CodeTable.parse("\ufeff" + TABLE.replace("\n", "\r\n")) == CodeTable.parse(TABLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;code\n", "Line 1 .* not 'id;code'"),
        (TABLE + "[1234] too deep", "Line 15 .* biosystem"),
        (TABLE.split("***** anatomy")[0], "no entries for anatomy, biosystem"),
        ("", "no entries"),
    ],
)
def test_another_file_is_refused_with_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        CodeTable.parse(text)


def test_the_campaigns_table_is_read_whole(official_table):
    assert len(official_table.names) == 1637


def test_the_campaigns_codes_all_have_names_of_their_own(datasets):
    files = [datasets / "irma-2007/labels.csv", *(datasets / "irma-code/label-files").iterdir()]
    codes = set(re.findall(r"\w{4}(?:-\w{3}){3}", " ".join(file.read_text() for file in files)))
    assert len({describe(code) for code in codes}) == len(codes) > 150
