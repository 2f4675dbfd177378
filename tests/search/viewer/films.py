"""Films of one patient."""

import numpy as np

from features.phantoms import phantom
from tests.archive_fixtures import add_file
from tests.features.imaging.files import dicom


def body(seed):
    return phantom("chest", 2 * seed, side=96).pixels


def film_file(pixels, date="", time="", **header):
    uid = f"1.2.{np.asarray(pixels, np.int64).cumsum().sum()}"
    usual = {"PatientID": "4711", "IssuerOfPatientID": "H", "SOPInstanceUID": uid}
    usual |= {"BodyPartExamined": "CHEST", "ViewPosition": "PA"}
    return dicom(np.ascontiguousarray(pixels), StudyDate=date, StudyTime=time, **usual | header)


def add_film(collection, seed, date="", time="", labels=(), **header):
    pixels = body(seed) if isinstance(seed, int) else seed
    return add_file(collection, film_file(pixels, date, time, **header), labels)


def shifted(pixels, down, right):
    """The same picture, moved."""
    return np.pad(pixels, ((down, 0), (right, 0)), "edge")[: len(pixels), : pixels.shape[1]]
