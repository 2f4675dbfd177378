"""The options of ``irma evaluate`` that apply to a study too."""

from django.core.management import CommandParser

from features.codes import Level
from retrieval.evaluation.trial import LEAVE_OUT


def add_label_flags(parser: CommandParser, default_level: str) -> None:
    levels = [level.value for level in Level]
    parser.add_argument("--level", choices=levels, help=f"default: {default_level}")
    parser.add_argument("--leave-out", choices=LEAVE_OUT, help="as for irma evaluate")
    parser.add_argument("--sources", metavar="S", help="as for irma evaluate")
