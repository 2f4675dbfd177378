"""Takes many images through some per-image steps and stores their features."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from django.db.models import QuerySet

from features.engine import replay
from features.engine.contexts import Context
from features.engine.executor import Model, StepFailed, Values, extract
from features.engine.network import ROOT
from features.engine.plan import Plan, Scope
from features.engine.types import Fit
from features.imaging import UnreadableImage
from features.intake import Work, apply_each
from features.parallel import cores
from retrieval.archive.changes import one_writer
from retrieval.archive.decoding import decoders, original_of
from retrieval.archive.models import Image
from retrieval.core.batching import chunks
from retrieval.pipeline import contexts, models
from retrieval.pipeline.contexts import Stored, context_id
from retrieval.pipeline.encoding import unpack, unpack_fit
from retrieval.pipeline.models import Failure

T = TypeVar("T")

#: This many images are read from the database at once.
CHUNK = 128
#: The most files and bytes in one call to a decoder, which stands idle between calls.
FILES, BYTES = 16, 4 << 20


class Route(NamedTuple):
    """What is left to do for an image of which some features are stored."""

    calls: list[str]
    #: The stored features, the fits and ROOT, as far as the calls and the targets read them.
    reads: set[str]


@dataclass
class WorkItem(Generic[T]):
    image: Image
    route: Route
    known: Values
    #: What the function made of the image, or why it failed.
    outcome: T | Exception = field(init=False)


@dataclass
class Task:
    """``contexts`` holds the targets and all on the way to them, fits too, by name."""

    targets: list[str]
    contexts: Mapping[str, Context]
    plan: Plan
    fits: Mapping[str, Fit]
    #: The row of each per-image context.
    ids: Mapping[str, int]
    _routes: dict[frozenset[str], Route] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model, targets: list[str]) -> "Task":
        needed = model.plan.needs(targets, model.fits)
        contexts = {step.name: model.contexts[step.name] for step in needed}
        steps = {step.name: step for step in needed if step.scope is Scope.IMAGE}
        ids = {name: context_id(contexts[name]) for name in steps}
        return cls(targets, contexts, Plan(steps, {}), model.fits, ids)

    @classmethod
    def restored(
        cls, targets: list[str], keys: Mapping[str, str], stored: Stored, fits: QuerySet[models.Fit]
    ) -> "Task":
        """From the key of each name's context, with those of ``fits`` that it needs."""
        contexts = {name: stored.contexts[key] for name, key in keys.items()}
        fitted = {stored.ids[c.key]: name for name, c in contexts.items() if replay.is_fit(c)}
        rows = fits.filter(context__in=fitted).values_list("context", "value")
        ids = {name: stored.ids[c.key] for name, c in contexts.items() if not replay.is_fit(c)}
        values = {fitted[pk]: unpack_fit(bytes(value)) for pk, value in rows}
        return cls(targets, contexts, replay.plan_of(contexts), values, ids)

    def each(
        self,
        function: Callable[[Values], T],
        images: Sequence[int],
        isolated: bool = True,
        chunk: int = CHUNK,
    ) -> Iterator[list[WorkItem[T]]]:
        """Apply a picklable function to what each image's route reads, and yield in small batches.

        The calls run in the decoders, where a crash costs one image. Unless ``isolated``, those
        that need no file run here, which is quicker for a few.
        """
        # Twice as many threads as decoders, so that reading files never leaves one idle.
        threads = ThreadPoolExecutor(2 * cores())
        window: deque[Future[list[WorkItem[T]]]] = deque()
        size = min(FILES, len(images) // (2 * cores()) + 1)
        try:
            for ids in chunks(images, chunk):
                items = self._items(ids)
                if not (isolated or window or any(ROOT in item.route.reads for item in items)):
                    # This work holds the interpreter's lock, so threads would not speed it up.
                    yield self._attempt(function, items, isolated)
                    continue
                for some in chunks(items, size):
                    window.append(threads.submit(self._attempt, function, some, isolated))
                    if len(window) > 8 * cores():
                        yield window.popleft().result()
            while window:
                yield window.popleft().result()
        finally:
            threads.shutdown(cancel_futures=True)

    def _items(self, images: Sequence[int]) -> list[WorkItem[Any]]:
        # The images are read first, so that no digest is newer than the features beside it.
        listed = Image.objects.filter(pk__in=images).only("checksum", "digest", "masks", "mirrored")
        found = list(listed.order_by("pk"))
        names = {pk: name for name, pk in self.ids.items()}
        stored: dict[int, dict[str, bytes]] = {image: {} for image in images}
        rows = models.Feature.objects.filter(context__in=names, image__in=images)
        for pk, context, value in rows.values_list("image", "context", "value"):
            stored[pk][names[context]] = bytes(value)
        items: list[WorkItem[Any]] = []
        for image in found:
            route = self._route(frozenset(stored[image.pk]))
            known = {name: unpack(v) for name, v in stored[image.pk].items() if name in route.reads}
            items.append(WorkItem(image, route, known))
        return items

    def _route(self, stored: frozenset[str]) -> Route:
        if stored not in self._routes:
            calls = [s for s in self.plan.needs(self.targets, stored) if s.name not in stored]
            inputs = {source for step in calls for source in step.inputs.values()}
            names = [step.name for step in calls]
            self._routes[stored] = Route(names, {*inputs, *self.targets} - {*names})
        return self._routes[stored]

    def _attempt(
        self, function: Callable[[Values], T], items: list[WorkItem[T]], isolated: bool
    ) -> list[WorkItem[T]]:
        """Gives each item its outcome."""
        pending: list[tuple[WorkItem[T], Work]] = []
        for item in items:
            try:
                pending.append((item, self._work(item)))
            except StepFailed as error:
                item.outcome = error
            if sum(len(work.data) for _, work in pending) > BYTES:
                self._call(function, pending, isolated)
                pending = []
        self._call(function, pending, isolated)
        return items

    def _work(self, item: WorkItem[Any]) -> Work:
        for name in item.route.reads - {ROOT, *item.known, *self.fits}:
            context = self.contexts[name]
            raise StepFailed(replay.obstacle(context) or f"The fit {context.name} is not at hand.")
        if ROOT not in item.route.reads:
            return Work(item.known)
        try:
            return Work(item.known, *original_of(item.image))
        except FileNotFoundError:
            raise StepFailed("Its original is missing from the storage.") from None

    def _call(
        self,
        function: Callable[[Values], T],
        pending: list[tuple[WorkItem[T], Work]],
        isolated: bool,
    ) -> None:
        """A call that crashes is made again image by image."""
        if not pending:
            return
        read = {name for item, _ in pending for name in item.route.reads}
        fits = {name: fit for name, fit in self.fits.items() if name in read}
        given: Any = function, fits, [work for _, work in pending]
        try:
            apart = isolated or ROOT in read
            outcomes = decoders().call(apply_each, *given) if apart else apply_each(*given)
        except UnreadableImage as crash:
            if len(pending) > 1:
                for one in pending:
                    self._call(function, [one], isolated)
                return
            outcomes = [crash]
        for (item, _), outcome in zip(pending, outcomes, strict=True):
            item.outcome = outcome


#: Images to a transaction.
BATCH = 64


@dataclass
class Done:
    """Images that were dealt with, how many of them failed, and the calls of each step."""

    images: int = 0
    failed: int = 0
    calls: dict[str, int] = field(default_factory=dict)


def compute(
    task: Task, images: Sequence[int], isolated: bool = True
) -> Generator[Done, None, None]:
    """Yields after each batch that it has stored."""
    batch: list[WorkItem[Values]] = []
    for items in task.each(partial(extract, task.plan, task.targets), images, isolated):
        batch += items
        if len(batch) >= BATCH:
            yield _store(task, batch)
            batch = []
    if batch:
        yield _store(task, batch)


def _store(task: Task, batch: list[WorkItem[Values]]) -> Done:
    rows, calls, failed = [], Counter[str](), 0
    for item in batch:
        if isinstance(item.outcome, Exception):
            _record_failure(task, item)
            failed += 1
            continue
        calls.update(item.route.calls)
        for name in item.outcome.keys() - item.known.keys():
            rows.append((task.ids[name], item.image.pk, item.outcome[name]))
    contexts.save(rows, {item.image.pk: item.image.digest for item in batch})
    return Done(len(batch), failed, calls)


def _record_failure(task: Task, item: WorkItem[Any]) -> None:
    failures = [
        Failure(context_id=task.ids[name], image=item.image, reason=str(item.outcome))
        for name in task.targets
        if name not in item.known
    ]
    with one_writer():
        if Image.objects.filter(pk=item.image.pk, digest=item.image.digest).exists():
            Failure.objects.bulk_create(failures, ignore_conflicts=True)
