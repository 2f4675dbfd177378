"""A million images, of which all but 1,000 are rows with perturbed copies of features."""

from collections.abc import Iterator
from functools import partial

from benchmarks.collections import augmented, filled, inflate
from benchmarks.measure import Row, duration, race
from benchmarks.serving import median_time, served
from features import encoder
from features.imaging.pictures import png


def rows(quick: bool) -> Iterator[Row]:
    name, size = "best" if encoder.available() else "icons", 50_000 if quick else 1_000_000
    uploads = [png(augmented(10**6 + 7 * number)) for number in range(100)]
    collections = (
        filled(12_000, name),
        filled(20_000 if name == "icons" else 5000, name, first=1000),
    )
    inflate(collections[1], size)
    with served() as server:
        paths = [f"/api/v1/queries/?collection={each.name}" for each in collections]
        small, large = [median_time(partial(server.upload, p), uploads) for p in paths * 2][2:]
        megabytes, ready = server.megabytes(), server.seconds_to_ready
    what = f"{name}, {size:,} perturbed images"
    yield race(f"upload, {what}", large, small, "12,000 images", must=1 / 2, goal=1 / 1.3)
    yield Row(f"memory, {what}", f"{megabytes:,.0f} MB", bar="4 GB", met=megabytes < 4096)
    yield Row(f"ready, {what}", duration(ready), bar="10 s", met=ready <= 10)
