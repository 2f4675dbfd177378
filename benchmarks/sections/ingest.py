"""The whole of ``irma import_archive`` against merely decoding and scaling the same files."""

import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import Row, datasets, pictures, race
from features import encoder
from features.imaging.pictures import png
from features.parallel import cores, spread

FLOOR = """
import multiprocessing, os, pathlib, sys
os.environ["OMP_NUM_THREADS"] = "1"
from PIL import Image
from features.imaging import read_radiograph

def scale(path):
    pixels = read_radiograph(path).pixels
    Image.fromarray(pixels).resize((32, 32), Image.Resampling.BOX)
    if sys.argv[3:]:
        from features.encoder.session import load
        load()(pixels)

with multiprocessing.get_context("fork").Pool(int(sys.argv[2])) as pool:
    pool.map(scale, list(pathlib.Path(sys.argv[1]).glob("*.png")))
"""

PREVIEW = """
import django, sys, time
django.setup()
from retrieval.ingest.options import ImportOptions
from retrieval.ingest.plan import make_plan
from retrieval.ingest.preview import summary
start = time.process_time()
summary(make_plan(ImportOptions(sys.argv[1])))
print(time.process_time() - start)
"""

# In a small process of its own, because a child's peak memory starts at its parent's.
MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def rows(quick: bool) -> Iterator[Row]:
    yield from rates(1000 if quick else 12000)
    if quick:
        return
    yield from previews(400_000)
    yield from memory(20_000, 200_000)
    if encoder.available():
        yield with_encoder(4000)


def rates(count: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write(folder / "few", 100)
        _write(folder / "many", count)
        _import(folder / "few", folder / "warm")  # Compiles the kernels.
        floor, _ = _run(["-c", FLOOR, str(folder / "many"), str(cores())], folder)
        seconds, _ = _import(folder / "many", folder / "data")
        again, _ = _import(folder / "many", folder / "data")
    what = f"import {count:,} PNG files, no encoder"
    # Starting and fitting take the same time for any archive, and swamp a small one.
    yield race(what, seconds, floor, "decoding alone", must=0.4 * (count > 10_000), goal=0.7)
    yield race("the same import again", again, floor, "decoding alone")


def previews(count: int) -> Iterator[Row]:
    """A table with many rows for few files, and then tables with a row for each file."""
    with tempfile.TemporaryDirectory() as scratch:

        def seconds(rows: int, files: int) -> float:
            source = Path(scratch, f"{rows}-{files}.zip")
            with zipfile.ZipFile(source, "w") as archive:
                for number in range(files):
                    archive.writestr(f"images/{number}.png", b"\x89PNG")
                lines = (f"{n}.png,chest,{n // 3},PA,{n % 90},mass|edema\n" for n in range(rows))
                archive.writestr(
                    "t.csv", "image,label,patient,view,age,findings\n" + "".join(lines)
                )
            settings = {"IRMA_DATA_DIR": scratch, "DJANGO_SETTINGS_MODULE": "irma_web.settings"}
            command = [sys.executable, "-c", PREVIEW, str(source)]
            return float(subprocess.check_output(command, env=os.environ | settings))

        long = seconds(count, 1000)
        few, many = (seconds(rows, rows) for rows in (count // 40, count // 4))
    yield Row(f"preview of a table of {count:,} rows", f"{long:.1f} s", bar="5 s", met=long < 5)
    what = f"preview of {count // 4:,} files and rows"
    yield Row(what, f"{many:.1f} s", f"a tenth {few:.1f} s", bar="linear", met=many < 13 * few)


def memory(few: int, many: int) -> Iterator[Row]:
    """``few`` is enough to fill the fits' sample and to need a shortlist.

    The fits need the most, and would hide a growing listing. A dry run has none.
    """
    with tempfile.TemporaryDirectory() as scratch:
        sources = [_tiny(Path(scratch, f"{count}.zip"), count) for count in (few, many)]
        for what, flags in ("a dry run", ["--dry-run"]), ("an import", []):
            small, large = (_import(s, s.with_suffix(""), "off", *flags)[1] for s in sources)
            yield Row(
                f"peak memory of {what}, ZIP of {many:,}",
                f"{large:.0f} MB",
                f"{few:,} files {small:.0f} MB",
                bar="+10%",
                met=large <= 1.1 * small,
            )


def with_encoder(count: int) -> Row:
    with tempfile.TemporaryDirectory() as scratch:
        source, data = Path(scratch, "files"), Path(scratch, "data")
        _write(source, count)
        floor, _ = _run(["-c", FLOOR, str(source), str(cores()), "encode"], data, "")
        seconds, _ = _import(source, data, "")
    what = f"import {count:,} PNG files, best"
    return race(what, seconds, floor, "decoding and encoder", must=0.7)


def _write(folder: Path, count: int) -> None:
    """Distinct files of 512 pixels, like those of the IRMA archive, and their label file."""
    folder.mkdir()
    originals = pictures(min(count, 1000 if datasets() else 120))

    def write(number: int) -> None:
        pixels = originals[number % len(originals)]
        if not datasets():
            size = 4 * pixels.shape[1], 4 * pixels.shape[0]
            grain = np.random.default_rng(number).integers(0, 4, size[::-1], np.uint8)
            pixels = np.asarray(Image.fromarray(pixels).resize(size)) ^ grain
        shifted = np.roll(pixels, number // len(originals), axis=1)
        Image.fromarray(shifted).save(folder / f"{number}.png", compress_level=3)

    spread(write, range(count))
    (folder / "labels.csv").write_text(_labels(count))


def _tiny(path: Path, count: int) -> Path:
    """A ZIP of distinct files, and their label file."""
    random = np.random.default_rng(0)
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(count):
            archive.writestr(f"images/{number}.png", png(random.integers(0, 256, (16, 12), "u1")))
        archive.writestr("labels.csv", _labels(count))
    return path


def _labels(count: int) -> str:
    return "image,label\n" + "".join(f"{number},class {number % 6}\n" for number in range(count))


def _import(source: Path, data: Path, switch: str = "off", *flags: str) -> tuple[float, float]:
    return _run(["-m", "irma_web", "import_archive", str(source), *flags], data, switch)


def _run(arguments: list[str], data: Path, switch: str = "off") -> tuple[float, float]:
    """A Python program's seconds, and the megabytes of its largest process."""
    # The encoder costs many times the decoding, and would hide what the import itself costs.
    settings = {"IRMA_DATA_DIR": str(data), "DATABASE_URL": "", "IRMA_ENCODER": switch}
    environment = os.environ | settings
    command = [sys.executable, "-c", MEASURED, sys.executable, *arguments]
    seconds, peak = map(float, subprocess.check_output(command, env=environment).split())
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)
