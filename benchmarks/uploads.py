"""A large file to query with."""

import io
from functools import cache

import numpy as np
from PIL import Image
from pydicom import Dataset, uid

from benchmarks.measure import pictures


@cache
def large_dicom() -> bytes:
    """15 megapixels of 12 bits, uncompressed."""
    enlarged = np.asarray(Image.fromarray(pictures(5)[4]).resize((3480, 4310)), np.uint16)
    grain = np.random.default_rng(0).integers(0, 16, enlarged.shape, np.uint16)
    dataset, file = Dataset(), io.BytesIO()
    dataset.SOPClassUID, dataset.Modality = uid.ComputedRadiographyImageStorage, "CR"
    dataset.set_pixel_data(enlarged * 16 + grain, "MONOCHROME2", 12)
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
