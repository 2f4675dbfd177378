import json
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from retrieval.accounts import audit
from retrieval.archive.models import DEFAULT_COLLECTION
from retrieval.core import commands
from retrieval.ingest import report
from retrieval.ingest.dry_run import dry_run
from retrieval.ingest.jobs import import_now
from retrieval.ingest.models import Import
from retrieval.ingest.options import (
    ImportChoices,
    ImportOptions,
    Refused,
    read_mapping,
    saved_mapping,
)
from retrieval.ingest.preview import checked_plan, summary
from retrieval.ingest.tables.vocabulary import is_class_name
from retrieval.ingest.undo import ONLY_COPY, holds_only_copy, undo
from retrieval.jobs import runner
from retrieval.pipeline.jobs import download_for_command

LISTED = 20


class Command(commands.Command):
    help = "Import a folder, ZIP or tar of radiographs. Run it again to finish one that stopped."

    def add_arguments(self, parser: CommandParser) -> None:
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument("path", nargs="?", metavar="PATH", help="a folder, ZIP or tar")
        what.add_argument("--undo", type=int, metavar="ID", help="take back an earlier import")
        add = parser.add_argument
        files: dict[str, Any] = {"action": "append", "default": [], "metavar": "FILE"}
        add("--labels", **files, help="a table; default: all those among the images")
        add("--outlines", **files, help="a COCO file, or a table of boxes")
        add("--mapping", metavar="FILE", help="take the options that --save-mapping wrote")
        add("--save-mapping", metavar="FILE", help="write the roles down for the next delivery")
        add("--code-table", metavar="FILE", default="", help="the names of the IRMA codes")
        add("--collection", metavar="C", default=DEFAULT_COLLECTION, help="made if it is new")
        ImportChoices.add_flags(parser)
        add("--group", action="append", default=[], help="only these see the new collection")
        add("--dry-run", action="store_true", help="show what would happen, and store nothing")
        add("--yes", action="store_true", help="with --undo: even if the only copy goes")

    def handle(self, *, path: str | None, **flags: Any) -> None:
        if path is None:
            self._undo(flags["undo"], flags["dry_run"], flags["yes"])
        elif flags["dry_run"]:
            self._dry_run(_options(path, flags), flags["save_mapping"])
        else:
            self._import(_options(path, flags), flags["save_mapping"])

    def _import(self, options: ImportOptions, save_to: str | None) -> None:
        download_for_command()
        record = import_now(Path(options.source).name, options)
        failed, noted = report.failed(record), report.noted(record)
        lines = [f"Import {record.pk} into {record.collection}: {_counted(record.counts)}."]
        lines += _roles(record.preview)
        lines += [f"  {entry.path}: {entry.note}" for entry in noted[:LISTED]]
        if (more := noted.count() - LISTED) > 0:
            lines.append(
                f"  The page {record.get_absolute_url()} has the report with {more:,} more."
            )
        lines += _advice(record.preview, f"--undo {record.pk} removes them; then use --labels.")
        source = record.preview["label_source"]
        result = {"id": record.pk, "collection": str(record.collection), "label_source": source}
        result |= {"mapping": record.mapping, "notices": record.preview["notices"]}
        self.emit(result | record.counts | {"failed": failed}, _printable(lines))
        _save(record.mapping, save_to)
        if failed:
            raise SystemExit(1)

    def _dry_run(self, options: ImportOptions, save_to: str | None) -> None:
        plan = checked_plan(options)
        found = summary(plan)
        found["mapping"] = saved_mapping(options, found)
        _save(found["mapping"], save_to)
        if not self.json:  # This is shown at once, because reading the images takes long.
            self.emit(found, _printable(_matching(found)))
        result = dry_run(options, plan)
        lines = [f"Nothing was stored. The import would end with: {_counted(result)}."]
        lines += ["  {path}: {reason}".format(**file) for file in result["failed"][:LISTED]]
        self.emit({"dry_run": True} | found | result, _printable(lines))
        if result["failed"]:
            raise SystemExit(1)

    def _undo(self, pk: int, dry_run: bool, sure: bool) -> None:
        if dry_run:
            raise Refused("--undo has no dry run.")
        if not (record := Import.objects.filter(pk=pk).first()):
            raise Refused(f"There is no import {pk}.")
        if holds_only_copy(record) and not sure:
            raise Refused(f"{ONLY_COPY} To do so, add --yes.")
        job = undo(record)
        audit.record(None, "delete", what=f"the images of {record} into {record.collection}")
        runner.run_now(job)
        if job.state != job.State.DONE:
            raise Refused(job.error or "It was cancelled.")
        self.emit(job.result, f"Import {pk} is undone: {job.result['removed']:,} images removed.")


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {words}" for number, words in report.in_words(counts))


def _advice(found: dict[str, Any], remedy: str) -> list[str]:
    """How to overrule what was made of the folders."""
    source, lines = found["label_source"], []
    if source == "none" or (source == "folders" and found["unlabelled"]):
        lines.append(
            "Folders in unknown words could be patients' and give no label. If they are classes, "
            "add --folder-labels; or give a label file with --labels."
        )
    names = [row["category"] for row in found["categories"]]
    if source == "folders" and (unknown := [name for name in names if not is_class_name(name)]):
        listed = ", ".join(unknown[:LISTED])
        lines.append(f"Every user sees these folders' names as categories: {listed}.")
        lines.append(f"If they are patients' names, {remedy}")
    return ["No labels were found.", *lines] if source == "none" else lines


def _roles(found: dict[str, Any]) -> list[str]:
    """What was made of each column, and what came of it."""
    lines = []
    for table in found["tables"]:
        lines.append("{name}: {fitting:,} of {rows:,} rows fit files.".format(**table))
        columns: dict[str, list[str]] = {}
        for column in table["columns"]:
            columns.setdefault(column["role"], []).append(
                column["heading"] or str(column["number"])
            )
        lines += [f"  {role:>9}: {', '.join(columns[role])}" for role in sorted(columns, key=_last)]
    if found["path_pattern"]:
        lines.append(f"Paths: {found['path_pattern']}")
    if found["patients"]:
        lines.append(f"Patients: {found['patients']:,}")
    for fact in found["facts"]:
        values = ", ".join(f"{value} {images:,}" for value, images in fact["counts"].items())
        lines.append(f"{fact['fact'].capitalize()}: {values or format(fact['images'], ',')}")
    form = "Finding {finding}: {present:,} present, {absent:,} absent, {outlined:,} outlined"
    lines += [form.format(**row).removesuffix(", 0 outlined") for row in found["findings"][:LISTED]]
    if found["masks"]:
        lines.append(f"Masks and crops left out: {found['masks']:,}. --keep-masks imports them.")
    return lines + list(found["notices"])


def _last(role: str) -> bool:
    return role == "ignored"


def _save(mapping: dict[str, Any], file: str | None) -> None:
    try:
        if file:
            Path(file).write_text(json.dumps(mapping, indent=2, ensure_ascii=False) + "\n", "utf-8")
    except OSError as error:
        raise Refused(f"The mapping cannot be saved: {error.strerror}.") from error


def _matching(found: dict[str, Any]) -> list[str]:
    source = ", ".join(found["label_files"]) or found["label_source"]
    lines = [
        "{images:,} files to read: {labelled:,} labelled, {from_header:,} left to their headers, "
        "{unlabelled:,} without a label.".format(**found),
        f"Labels: {source}. {found['unmatched_labels']:,} have no image.",
    ]
    lines += ["{images:>8,}  {category}".format(**row) for row in found["categories"][:LISTED]]
    lines += _roles(found)
    for kind in ("unlabelled", "unmatched_labels"):
        lines += [
            f"{kind.replace('_', ' ')}: {e['name']}  {e['reason']}" for e in found["examples"][kind]
        ]
    return lines + _advice(found, "give the labels with --labels.")


def _options(path: str, flags: dict[str, Any]) -> ImportOptions:
    if not Path(path).exists():
        raise Refused(f"There is no folder or file {path}.")
    code_table, chosen = flags["code_table"], ImportChoices.from_flags(flags)
    if flags["mapping"]:
        try:
            saved = read_mapping(Path(flags["mapping"]).read_bytes())
        except OSError as error:
            raise Refused(f"The mapping cannot be read: {error.strerror}.") from error
        chosen = saved | {name: value for name, value in chosen.items() if value}
    return ImportOptions(
        source=str(Path(path).resolve()),
        collection=flags["collection"],
        groups=flags["group"],
        labels=_tables(flags["labels"]),
        outlines=_tables(flags["outlines"]),
        code_table=code_table and str(Path(code_table).resolve()),
        **chosen,
    )


def _tables(names: list[str] | str) -> list[str]:
    """If there is no such file here, it may be one inside the archive."""
    names = [names] if isinstance(names, str) else names  # As call_command may give it.
    return [str(Path(name).resolve()) if Path(name).exists() else name for name in names if name]


def _printable(lines: list[str]) -> str:
    """A file's name must not steer the terminal."""
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)
