import importlib.util
import sys
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st


def examples():
    drawn = []

    @given(st.lists(st.integers(7_000_000, 8_000_000), min_size=5))
    def draw(numbers):
        drawn.append(numbers)

    draw()
    return drawn


def test_generated_examples_do_not_depend_on_what_was_imported(monkeypatch):
    before = examples()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "literals.py")
        file.write_text("NUMBER = 7_654_321")
        module = importlib.util.module_from_spec(
            importlib.util.spec_from_file_location("literals", file)
        )
        monkeypatch.setitem(sys.modules, "literals", module)
        assert examples() == before
