import sys
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from retrieval.accounts.keys import read_or_create_key
from retrieval.operations.backup import state
from retrieval.operations.backup.archive import PATIENT_KEY
from retrieval.operations.backup.restore import check_alone, complete_restore, restore
from retrieval.operations.backup.state import ADVICE, RestoreStep
from retrieval.operations.commands import DeletingCommand, working

QUESTION = """\
What was deleted, masked or held after this backup is listed in the old data folder's deletions.log.
Type the path of that file, or "none" if there is no such file: """
LOGINS = (
    "All tokens and sessions have ended. Passwords, roles and groups are as they were at the "
    "backup."
)


class Command(DeletingCommand):
    help = "Fill an empty data folder and database from a backup."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "file", type=Path, nargs="?", metavar="FILE", help="leave it out to complete a restore"
        )
        later = parser.add_mutually_exclusive_group()
        later.add_argument(
            "--later-log", type=Path, metavar="LOG", help="the old data folder's deletions.log"
        )
        later.add_argument("--no-later-log", action="store_true", help="there is no such file")

    def handle(
        self, *, file: Path | None, later_log: Path | None, no_later_log: bool, **options: Any
    ) -> None:
        if not file and state.current() is not RestoreStep.AWAITING_LOG:
            raise CommandError("Name the backup: irma restore FILE.")
        if later_log and not later_log.is_file():
            raise CommandError(f"There is no file {later_log}.")
        answered = bool(later_log or no_later_log)
        if not answered and sys.stdin.isatty():
            later_log, answered = self._ask(), True
        if not (file or answered):
            raise CommandError(ADVICE[RestoreStep.AWAITING_LOG])

        counts, lines = {}, []
        with working("Restoring") as progress:
            if file:
                check_alone()
                counts = restore(file, progress)
                lines.append(f"{counts['images']:,} images are restored.")
                self.stderr.write(LOGINS)
            if answered:
                # This process started with the new folder's key, and logs are signed with the old.
                key = read_or_create_key(settings.IRMA_DATA_DIR / PATIENT_KEY)
                settings.IRMA_PATIENT_KEY = key.encode()
                counts["deleted"] = len(complete_restore(later_log))
                lines.append(f"Images deleted again: {counts['deleted']:,}. IRMA can be started.")
        if answered:
            self.clear_up()
        self.emit(counts | {"complete": answered}, "\n".join(lines))
        if not answered:
            self.stderr.write(ADVICE[RestoreStep.AWAITING_LOG])

    def _ask(self) -> Path | None:
        while True:
            self.stderr.write(QUESTION, style_func=str, ending="")
            self.stderr.flush()
            if not (line := sys.stdin.readline()):
                raise CommandError("There was no answer, so nothing was changed.")
            if line.strip().lower() == "none":
                return None
            if (log := Path(line.strip()).expanduser()).is_file():
                return log
            self.stderr.write("That is not a file.")
