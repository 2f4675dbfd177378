"""Uploads through the API of a real server. Beyond 1,000 images, features are perturbed copies."""

from collections.abc import Iterator
from functools import partial

from benchmarks.collections import augmented, filled
from benchmarks.floors import bare_query, float_pass
from benchmarks.measure import Row, duration, race
from benchmarks.serving import median_time, served
from features import encoder
from features.imaging.pictures import png
from retrieval.review.quality.checks import check_now


def rows(quick: bool) -> Iterator[Row]:
    size, files = (1000, 100) if quick else (12_000, 1000)
    uploads = [png(augmented(10**6 + 7 * number)) for number in range(20 if quick else 100)]
    for name in ["icons", "best"] if encoder.available() and not quick else ["icons"]:
        collection = filled(size, name, files)
        if not quick:
            check_now(collection)  # Or the worker would, beside the uploads.
        with served() as server:
            path = f"/api/v1/queries/?collection={collection.name}"
            upload = partial(server.upload, path)
            first = median_time(upload, uploads[:1])
            median_time(upload, uploads)  # The worker is still starting.
            later = median_time(upload, uploads)
            rate = server.answers_a_second(path, uploads * 4, clients=8)
        what, floor = f"upload, {name}, {size:,} images", bare_query(collection, uploads)
        bar, met = "25 ms more, goal 50 ms in all", later - floor <= 0.025
        yield Row(
            what,
            duration(later),
            f"decoding and kernels {duration(floor)}",
            floor / later,
            bar,
            met,
        )
        if name == "best":
            yield race(what, later, float_pass(), "float32 pass", must=1 / 2.5, goal=1 / 1.3)
        yield Row(
            f"eight clients, {name}", f"{rate:.0f} a second", f"one {1 / later:.0f}", rate * later
        )
        yield race(f"first upload, {name}", first, later, "a later one", must=1 / 3)
