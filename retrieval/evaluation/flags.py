"""The command-line options that ``choices.read_trial`` reads."""

from django.core.management import CommandParser

from features.codes import Level
from retrieval.archive.commands import add_collection_argument
from retrieval.evaluation.trial import LEAVE_OUT


def add_collection_flags(parser: CommandParser) -> None:
    add_collection_argument(parser)
    parser.add_argument("--test-collection", metavar="C", help="take the samples from here")


def add_trial_flags(parser: CommandParser) -> None:
    add_collection_flags(parser)
    add = parser.add_argument
    add("--level", choices=[level.value for level in Level], help="default: label")
    add("--split", metavar="S", help="only these samples, such as test")
    add("--reference-split", metavar="S", help="only these references, such as train+development")
    add("--leave-out", choices=LEAVE_OUT, help="what never votes for a sample; default: patient")
    add("--sources", metavar="S", help="labels to score by: imported (default), dicom, confirmed")
    add("--shortlist", action="store_true", help="search as a query does, not exhaustively")
