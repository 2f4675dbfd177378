import pytest

from features.codes.projections import Projection


def of(*labels, **facts):
    return Projection.of(facts, labels)


@pytest.mark.parametrize(
    ("projection", "name"),
    [
        (of("chest/PA"), "chest, PA"),
        (of("Thorax P.A."), "chest, PA"),
        (of("chest AP supine"), "chest, AP"),
        (of("AP pelvis"), "pelvis, AP"),
        (of("frontal sinus"), "frontal sinus"),
        (of("1123-110-500-000"), "chest, PA"),
        (of("1121-220-942-700"), "left knee, lateral"),
        (of("1124-310-610-625"), "right breast, CC"),
        (of("knee/lat", laterality="L"), "left knee, lateral"),
        (of("hand/frontal", view="PA"), "hand, PA"),
        (of("chest/AP", view="PA", body_part="SKULL"), "chest, AP"),
        (of(body_part="L-SPINE", view="AP", laterality="U"), "lumbar spine, AP"),
        (of("others"), "unknown body part"),
        (of("PA"), "unknown body part, PA"),
    ],
)
def test_codes_text_and_headers_are_read_alike(projection, name):
    assert projection.name == name


def test_only_what_is_known_tells_two_apart():
    left = of("left knee/AP")
    assert left.matches(of("1121-120-942-700"))
    assert not any(left.matches(of(x)) for x in ("right knee/AP", "knee/PA", "left hand/AP"))
    assert left.matches(of("knee"))
    assert left.unknowns(of("knee")) == ["view", "side"]
    assert of("chest/PA").unknowns(of("chest/PA")) == []
    assert not of().matches(of())


def test_predictions_fill_in_anatomy_and_view_but_no_side():
    votes = [("left knee/AP", 0.45), ("left knee/lateral", 0.35), ("hand/AP", 0.2)]
    assert Projection.of({}, predicted=votes) == (frozenset({"knee"}), "", "", True)
    assert Projection.of({"body_part": "CHEST"}, predicted=[("hand/PA", 1)]).name == "chest"
