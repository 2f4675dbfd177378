"""Makes small folders and archives."""

import io
import tarfile
import zipfile

import numpy as np

from retrieval.archive.labels import labels_of
from retrieval.archive.models import Image
from tests.features.imaging.files import dicom, saved


def grey(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (40, 32), np.uint8)
    pixels[0, :2] = 0, 255
    return pixels


def png(seed):
    return saved(grey(seed))


def dcm(seed, **attributes):
    return dicom(grey(seed), **attributes)


def folder_of(path, files):
    for name, data in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def zipped(path, files, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def tarred(path, files, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(f"./{name}")
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def stored():
    """Each image's labels, by its name."""
    names = {image.pk: image.name for image in Image.objects.all()}
    labels = labels_of(names)
    return {name: sorted(label.text for label in labels[pk]) for pk, name in names.items()}
