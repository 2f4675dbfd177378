"""Why a file gives no picture. No reason quotes the header, which can name a patient."""

import logging
import warnings

from features.errors import UserError


class UnreadableImage(UserError):
    """The file gives no picture. The message says why, and is safe to show and to log."""


class UnwantedImage(UnreadableImage):
    """A sound file that has no place in the archive: an import skips it, and does not fail."""


class OtherModality(UnwantedImage):
    """A DICOM file of a modality that the collection does not take."""


class BlankImage(UnreadableImage):
    """Every pixel has the same value, as on a plate that was read without an exposure."""


class NotOneImage(UnreadableImage):
    """A sound DICOM file that is no single picture, such as a report or a cine loop."""


class NoPicture(NotOneImage, UnwantedImage):
    """A report, a presentation state or the like, as they lie beside a study's images."""


def check_size(rows: int, columns: int, max_pixels: int) -> None:
    if rows * columns > max_pixels:
        raise UnreadableImage(
            f"The image has {columns} x {rows} pixels; the limit is {max_pixels:,} pixels."
        )


def silence(library: str) -> None:
    """Drops a library's warnings and log records, which quote header values.

    The filter stays in place, because ``warnings.catch_warnings`` is not safe among threads.
    """
    warnings.filterwarnings("ignore", module=rf"{library}\b")
    logging.getLogger(library).setLevel(logging.CRITICAL + 1)
