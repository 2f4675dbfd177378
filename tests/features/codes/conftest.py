import pytest

from features.codes import CodeTable


@pytest.fixture
def official_table(datasets):
    return CodeTable.parse((datasets / "irma-code/code-2008-04-14.txt").read_text())
