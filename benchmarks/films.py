"""Films as a PACS sends them: 12 bits, 9 megapixels, and grain that limits their compression."""

import io
import math
from functools import cache

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from features.engine.types import Picture
from features.imaging.grey import Stored

PIXELS = 9_000_000
#: The deviation of the grain, in steps of 12 bits. Lossless coding then leaves 5 to 6 bits a pixel.
GRAIN = 10

_ENCODERS = {
    uid.JPEGLosslessSV1: lambda film: imagecodecs.jpeg8_encode(
        film, lossless=True, predictor=1, bitspersample=12
    ),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda film: imagecodecs.jpeg2k_encode(
        film, codecformat="j2k", bitspersample=12, reversible=True
    ),
    uid.HTJ2KLossless: lambda film: imagecodecs.htj2k_encode(film, reversible=True),
}


@cache
def _grain() -> Stored:
    return np.random.default_rng(0).standard_normal(PIXELS + 10**5, np.float32) * GRAIN


def enlarged(picture: Picture, seed: int) -> Stored:
    scale = math.sqrt(PIXELS / picture.size)
    rows, columns = (round(side * scale) for side in picture.shape)
    smooth = Image.fromarray(picture.astype(np.float32) * 15 + 128)
    film = np.array(smooth.resize((columns, rows), Image.Resampling.BICUBIC))
    film += _grain()[seed:][: film.size].reshape(film.shape)
    return film.clip(0, 4095).astype(np.uint16)


def dicom(
    film: Stored, syntax: uid.UID = uid.ExplicitVRLittleEndian, windowed: bool = True
) -> bytes:
    """A new instance each time."""
    dataset, file = Dataset(), io.BytesIO()
    dataset.SOPClassUID, dataset.Modality = uid.ComputedRadiographyImageStorage, "CR"
    dataset.StudyInstanceUID = uid.generate_uid()
    dataset.set_pixel_data(film, "MONOCHROME2", 12)
    if windowed:
        dataset.WindowCenter, dataset.WindowWidth = 2048, 3840
    if syntax.is_compressed:
        dataset.PixelData = encapsulate([_ENCODERS[syntax](film)])
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
        dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
