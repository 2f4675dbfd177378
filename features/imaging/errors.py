"""Why a file gives no picture. No reason quotes the header, which can name a patient."""

import logging
import warnings


class UnreadableImage(Exception):
    """The file gives no picture. The message says why, and is safe to show and to log."""


class OtherModality(UnreadableImage):
    """A DICOM file of a kind that was not asked for: one to skip rather than a failure."""


class NotOneImage(UnreadableImage):
    """A sound DICOM file that is no single picture, such as a report or a cine loop."""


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
