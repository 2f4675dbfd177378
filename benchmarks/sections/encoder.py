"""One pass of the encoder on the kernels, against onnxruntime with the same weights."""

import statistics
import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.measure import Row, best_time, pictures, race
from features import encoder
from features.encoder.registry import DEFAULT, ENCODERS
from features.encoder.session import Encoder
from features.parallel import cores


def rows(quick: bool) -> Iterator[Row]:
    if not encoder.available():
        return
    path, films = ENCODERS[DEFAULT].model_file(), pictures(4 if quick else 20)
    for threads in sorted({1, cores()}):
        both = [Encoder(path, threads, assembled) for assembled in (True, False)]
        clock = time.thread_time if threads == 1 else time.perf_counter
        # They take turns, so that other load slows both alike.
        times = [[best_time(partial(run, film), 2, clock) for run in both] for film in films]
        ours, peer = map(statistics.median, zip(*times, strict=True))
        yield race(f"encoder, threads: {threads}", ours, peer, "onnxruntime", must=0.9)
    ours, peer = (np.array([run(film) for film in films]) for run in both)
    cosine = ((ours * peer).sum(-1) / np.linalg.norm([ours, peer], axis=-1).prod(0)).mean()
    yield Row("their tokens' mean cosine", f"{cosine:.3f}", bar="0.99", met=bool(cosine >= 0.99))
