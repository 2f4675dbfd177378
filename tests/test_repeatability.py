import sys

from hypothesis import given
from hypothesis import strategies as st

from tests.modules import WSGI, import_graph


@given(st.none())
def test_no_module_is_left_whose_import_would_change_the_generated_examples(nothing):
    assert import_graph().modules - sys.modules.keys() <= {WSGI}
