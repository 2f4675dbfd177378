"""The example that a query starts from: an upload, or an image of the archive."""

from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

from django.conf import settings
from django.template.defaultfilters import filesizeformat

from features.engine.executor import Model, Values
from features.engine.network import ROOT
from features.engine.types import Picture
from features.imaging import UnreadableImage
from features.turned_copies import turned_digests
from retrieval.accounts.models import User
from retrieval.archive.decoding import decode, decode_original, from_original
from retrieval.archive.identity import pseudonym
from retrieval.archive.models import Image
from retrieval.pipeline.encoding import pack, unpack
from retrieval.search.models import Query


@dataclass
class Example:
    source: Query | Image

    @property
    def in_archive(self) -> bool:
        return isinstance(self.source, Image)

    @cached_property
    def picture(self) -> Picture:
        if isinstance(self.source, Image):
            return decode_original(self.source).pixels
        return unpack(bytes(self.source.picture))

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, of the original or of ROOT."""
        if isinstance(self.source, Image):
            return self.source.width, self.source.height
        return self.picture.shape[1], self.picture.shape[0]

    def is_turned(self, image: Image) -> bool:
        """Whether it is that image's picture in another orientation."""
        try:
            return self.source.digest in from_original(image, turned_digests)
        except (FileNotFoundError, UnreadableImage):
            return False

    def known(self, model: Model) -> Values:
        """What the executor starts from. Stored features spare an archive image its decoding."""
        if isinstance(self.source, Query):
            return {ROOT: self.picture}
        keys = {name: model.contexts[name].key for name in model.plan.stored}
        rows = self.source.features.filter(context__key__in=keys.values())
        stored = dict(rows.values_list("context__key", "value"))
        known = {name: unpack(bytes(stored[key])) for name, key in keys.items() if key in stored}
        whole = all(name in known for name in keys if model.plan[name].plain)
        return known if whole else known | {ROOT: self.picture}


def read_upload(file: IO[Any], owner: User | None) -> Query:
    """An unsaved query from a file. Raises UnreadableImage."""
    limit = settings.IRMA_MAX_UPLOAD_BYTES
    if file.seek(0, 2) > limit:
        size = filesizeformat(limit)
        raise UnreadableImage(f"The file is larger than {size} (IRMA_MAX_UPLOAD_BYTES).")
    file.seek(0)
    radiograph = decode(file.read())
    patient, picture = pseudonym(radiograph.patient), pack(radiograph.pixels)
    return Query(owner=owner, digest=radiograph.digest, patient=patient, picture=picture)
