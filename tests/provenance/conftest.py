from dataclasses import replace

import pytest

from features.engine.methods import catalogue
from retrieval.pipeline import experiments


@pytest.fixture
def new_version(monkeypatch):
    """``new_version(name)`` raises a method's version, as an upgrade would."""

    def forget_plans():
        experiments._built_in.cache_clear()
        experiments._restored.cache_clear()

    def raise_version(name):
        old = catalogue()[name]
        monkeypatch.setitem(catalogue(), name, replace(old, version=old.version + 1))
        forget_plans()

    yield raise_version
    forget_plans()
