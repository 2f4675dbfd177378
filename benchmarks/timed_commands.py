"""Times ``irma`` commands. Each floor is a command that only starts, and the bare work."""

import io
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.scene import Scene  # Sets Django up.

# isort: split
from django.core.management import call_command

from benchmarks.clock import clocked
from benchmarks.installation import install
from benchmarks.measure import Timing, best_time
from benchmarks.needs import needs
from benchmarks.serving import IRMA
from features.descriptors.icons import scale
from features.descriptors.tamura import tamura
from features.imaging import read_reduced
from features.parallel import cores
from irma_web.folder import DATABASE
from retrieval.archive.decoding import original_of
from retrieval.archive.models import Collection
from retrieval.pipeline.roster import roster_of
from retrieval.review.models import Sweep

#: How many times longer a bulk job may take with ten times the images.
BULK = 12


def irma(*arguments: object, **environment: str) -> float:
    """Its seconds."""
    command = [*IRMA, *map(str, arguments)]
    options = {"env": os.environ | environment, "stdout": subprocess.DEVNULL, "check": True}
    seconds, _ = clocked(subprocess.run, command, stderr=subprocess.PIPE, **options)
    return seconds


def timed_commands(scene: Scene, quick: bool) -> Iterator[tuple[str, Timing]]:
    start, chosen = irma("create_token", "idle"), ("--collection", scene.collection.name)

    def twice(growth: float, arguments: Callable[[], tuple[object, ...]]) -> Timing:
        """As a user runs it, and in this process for its floor."""
        seconds, given = irma(*arguments()), list(map(str, arguments()))
        with needs() as found:
            call_command(*given, stdout=io.StringIO(), stderr=io.StringIO())
        return Timing(seconds, start + found.seconds, growth)

    def uncategorised() -> tuple[str, ...]:
        scene.collection.predictions.all().delete()
        Sweep.objects.all().delete()
        return "categorise", *chosen

    with tempfile.TemporaryDirectory() as scratch:
        for kind, data in list(scene.uploads.items())[: 1 if quick else None]:
            (file := Path(scratch, kind)).write_bytes(data)
            yield f"irma query, {kind}", twice(2, lambda file=file: ("query", file, *chosen))
        if quick:
            return
        yield "irma categorise, a twentieth", twice(BULK, uncategorised)
        evaluate = "evaluate", *chosen, "--split", "test", "--shortlist"
        yield "irma evaluate, 100 samples", twice(BULK, lambda: evaluate)
        yield "irma export_labels", twice(BULK, lambda: ("export_labels", *chosen))
        irma("run_experiment", "icons", *chosen)  # It refits, as labels were removed.
        yield (
            "irma run_experiment, all done",
            twice(BULK, lambda: ("run_experiment", "icons", *chosen)),
        )
        seconds = irma("run_experiment", "tamura", *chosen)
        yield "irma run_experiment tamura", Timing(seconds, start + _tamura(scene), BULK)
        yield from _whole_archive(Path(scratch), start)

        def fitted() -> tuple[object, ...]:
            """An image of the fits' sample, which is the dearest to delete."""
            images = roster_of(Collection.objects.get(pk=scene.collection.pk)).images
            image = next(pk for pk in images.ids[images.drawn(100)].tolist() if pk in scene.spare)
            scene.spare.remove(image)
            return "delete_images", image

        yield "irma delete_images, with new fits", twice(BULK, fitted)


def _tamura(scene: Scene) -> float:
    images = scene.collection.images.all()
    files = [original_of(image)[0] for image in images.order_by("digest")[:100]]
    bare = best_time(lambda: [tamura(scale(read_reduced(f).pixels, size=256)) for f in files], 1)
    return bare / len(files) * images.count() / cores()


def _whole_archive(scratch: Path, start: float) -> Iterator[tuple[str, Timing]]:
    """Their floor is a copy of the database and the originals."""
    # By another process: closing the database's file in this one would drop SQLite's locks on it.
    copy = ["cp", "-R", install() / DATABASE, install() / "files" / "originals", scratch]
    floor = start + clocked(subprocess.run, copy, check=True)[0]
    backup, restored = scratch / "backup.zip", str(scratch / "restored")
    for command, environment in (
        (["verify_archive"], {}),
        (["backup", backup], {}),
        (["restore", backup, "--no-later-log"], {"IRMA_DATA_DIR": restored}),
    ):
        os.sync()  # Or it would wait for the writes of the one before.
        yield f"irma {command[0]}", Timing(irma(*command, **environment), floor, BULK)
