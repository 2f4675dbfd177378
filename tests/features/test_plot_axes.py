import numpy as np
import pytest

from features.visualisation.panels import Panel


@pytest.mark.parametrize(
    ("values", "texts"), [([2, -1, 4], ["-1", "0", "4"]), ([0.5, 3, 1], ["0", "3"])]
)
def test_the_ticks_of_a_chart_lie_at_the_ends_of_its_bars(values, texts):
    panel = Panel.bars("", np.array(values, float), "bin")
    across, up = panel.axes
    assert [text for _, text in across.ticks] == ["1", "2", "3"]
    assert [text for _, text in up.ticks] == texts
    drawn = np.flatnonzero(panel.pixels.any(axis=(1, 2)))
    assert [up.ticks[-1][0], up.ticks[0][0]] == pytest.approx([drawn[0], drawn[-1]], abs=1.5)
