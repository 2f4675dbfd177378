"""The references behind each class of an answer."""

from features.engine.executor import Answer
from features.engine.network import LABELS
from features.engine.values import Rows


def carriers(found: Answer, number: int, count: int) -> Rows:
    """The nearest references that vote for the class at this position, nearest first."""
    labels, distances = found.values[LABELS], found.distances
    rows = distances.nearest()[0]
    voters: Rows = rows[(labels.classes[rows] == number).any(axis=1)]
    return voters[:count]
