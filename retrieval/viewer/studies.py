"""Links into the hospital's own viewer."""

from django.conf import settings

from retrieval.archive import files
from retrieval.archive.decoding import decoders
from retrieval.archive.models import Image


def has_link(image: Image) -> bool:
    return bool(settings.IRMA_STUDY_URL and image.study)


def study_url(image: Image) -> str:
    """Blank if there is none. The database has only a hash of the UID, so the file is read.

    Raises UnreadableImage or FileNotFoundError.
    """
    from features.imaging.dicom import study_uid  # pydicom is slow to import.

    if not has_link(image):
        return ""
    data = files.read(files.original_name(image.checksum))
    uid = decoders().call(study_uid, data, max_pixels=settings.IRMA_MAX_PIXELS)
    return uid and str(settings.IRMA_STUDY_URL).replace("{study_uid}", uid)
