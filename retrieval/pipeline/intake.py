"""What an import computes, so that its images can be found at once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.conf import settings
from numpy.typing import NDArray

from features.engine.executor import Model, StepFailed
from features.findings.network import with_texture
from features.imaging import PROJECTION_MODALITIES, UnreadableImage
from features.imaging.grey import KERNELS
from features.intake import Described, describe_files
from retrieval.archive.decoding import decoders
from retrieval.archive.models import Collection
from retrieval.pipeline.contexts import context_id, save
from retrieval.pipeline.experiments import wanted_default
from retrieval.pipeline.findings import prepare_findings, texture_plan
from retrieval.pipeline.preparation import prepare
from retrieval.pipeline.runner import Progress
from retrieval.pipeline.signatures import checks_plan, with_signatures

#: From this size on, files are worth the kernels that read them.
LARGE_BYTES = 2**20


def start_decoders() -> None:
    """Returns when they have loaded Numba, which is most of their start."""
    decoders().warm(describe_files.__module__, "features.descriptors.gradients")


class Intake:
    """For each file: ``describe`` and ``archive.images.stage``, in any thread. For each batch, in
    one transaction: ``archive.images.add_images`` and ``save``. At the end: ``finish``.
    """

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self._choose_plan(findings_expected=False)

    def expect_findings(self) -> None:
        """Before the first file: the import brings findings, whose models need a texture."""
        self._choose_plan(findings_expected=True)

    def _choose_plan(self, findings_expected: bool) -> None:
        self.plan = wanted_default(self.collection).plan.for_size(self.collection.images.count())
        if findings := texture_plan(self.collection, findings_expected):
            self.plan = with_texture(self.plan, findings)
        self.plan = with_signatures(self.plan, checks_plan(self.collection))
        contexts = Model(self.plan).contexts
        plain = [step.name for step in self.plan.steps.values() if step.plain]
        self._contexts = {name: context_id(contexts[name]) for name in plain}

    def describe(self, files: Sequence[bytes]) -> list[Described | UnreadableImage | StepFailed]:
        """Each file's description, or why it has none. A crashed call is retried file by file."""
        if any(len(data) > LARGE_BYTES for data in files):
            decoders().preload(KERNELS)
        try:
            return decoders().call(
                describe_files,
                files,
                self.plan,
                max_pixels=settings.IRMA_MAX_PIXELS,
                modalities=self.collection.modalities or PROJECTION_MODALITIES,
            )
        except UnreadableImage as crash:
            return [crash] if len(files) == 1 else [self.describe([data])[0] for data in files]

    def save(self, features: Iterable[tuple[int, Mapping[str, NDArray[Any]]]]) -> None:
        """Store ``Described.features`` under the id of each new image."""
        save(
            (self._contexts[name], image, value)
            for image, values in features
            for name, value in values.items()
        )

    def finish(self, progress: Progress) -> None:
        """Bring the fits and the index up to date. The default may have changed meanwhile."""
        self.collection.refresh_from_db()
        prepare(self.collection, wanted_default(self.collection).plan, progress)
        prepare_findings(self.collection, progress)
