from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from features.codes import CodeTable
from features.codes.score import cautious_code, common_code, image_score

CHEST, KNEE, OTHER_KNEE = "1123-110-500-000", "1121-230-942-700", "1121-230-943-700"
TABLE = CodeTable.from_codes([CHEST, KNEE, OTHER_KNEE, "free text", "CCCC-CCC-CCC-CCC"])


@pytest.mark.parametrize(
    ("ending", "score"),
    [
        ("62*-62*", 0.025),
        ("62*-621", 0.05),
        ("620-62C", 0.05),
        ("620-615", 0.2),
        ("620-6*5", 0.1),
        ("620-6**", 0.1),
        ("620-625", 0),
    ],
)
def test_the_organisers_examples_are_reproduced(official_table, ending, score):
    assert image_score("1124-410-620-625", f"1124-410-{ending}", official_table) == score


@pytest.mark.parametrize(
    ("anatomy", "costs"),
    [
        ("942", (0, 0, 0)),
        ("943", (0, 0, 1)),
        ("94*", (0, 0, 0.5)),
        ("9*1", (0, 0.5, 0.5)),
        ("91*", (0, 1, 1)),
        ("542", (1, 1, 1)),
    ],
)
def test_a_position_weighs_less_the_deeper_it_is_and_the_more_choices_it_has(anatomy, costs):
    weights = [1 / (1 * 3), 1 / (2 * 2), 1 / (3 * 3)]
    expected = sum(w * cost for w, cost in zip(weights, costs, strict=True)) / sum(weights) / 4
    assert image_score(KNEE, f"1121-230-{anatomy}-700", TABLE) == pytest.approx(expected)


def test_a_star_for_unspecified_is_free_unless_it_follows_a_mistake():
    assert image_score(CHEST, "1123-11*-5**-***", TABLE) == 0
    assert image_score(CHEST, "1123-110-9**-000", TABLE) == 0.25


def test_clutter_costs_nothing_and_a_missing_prediction_everything():
    assert image_score("CCCC-CCC-CCC-CCC", KNEE, TABLE) == 0
    assert image_score("CCCC-CCC-CCC-CCC", None, TABLE) == 0
    assert image_score("1121-CCC-942-700", "1121-110-942-700", TABLE) == 0
    assert image_score(KNEE, None, TABLE) == 1


@pytest.mark.parametrize(("truth", "prediction"), [("knee", KNEE), (KNEE, "knee")])
def test_only_codes_are_scored(truth, prediction):
    with pytest.raises(ValueError, match="'knee' is not an IRMA code"):
        image_score(truth, prediction, TABLE)


def test_the_common_code_stops_at_each_first_disagreement():
    assert common_code(["1121-120-434-700", "1121-12f-466-700"]) == "1121-12*-4**-700"
    assert common_code([KNEE, "CCCC-CCC-CCC-CCC", "free text"]) == KNEE
    assert common_code([]) == "****-***-***-***"


def test_a_cautious_code_says_as_much_as_is_likely():
    assert cautious_code([CHEST, KNEE], [1, 0], TABLE) == CHEST
    unsure = cautious_code([KNEE, OTHER_KNEE, "1121-230-941-700"], [0.4, 0.3, 0.3], TABLE)
    assert unsure == "1121-230-94*-700"
    assert cautious_code(["free text"], [1], TABLE) == "****-***-***-***"


@settings(max_examples=40)
@given(st.dictionaries(st.text("012", min_size=3, max_size=3), st.floats(0.01, 1), min_size=1))
def test_no_prediction_has_a_lower_expected_score_than_the_cautious_one(belief):
    codes = [f"1121-120-{anatomy}-700" for anatomy in belief]
    table = CodeTable.from_codes(codes)

    def expected(prediction):
        pairs = zip(codes, belief.values(), strict=True)
        return sum(p * image_score(code, prediction, table) for code, p in pairs)

    best = min(expected(f"1121-120-{''.join(axis)}-700") for axis in product("012*", repeat=3))
    assert expected(cautious_code(codes, belief.values(), table)) == pytest.approx(best)
