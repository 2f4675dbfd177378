"""Makes small image files."""

import io
import struct
import warnings
import zlib

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate
from pydicom.tag import Tag

from features.imaging import read_radiograph

# Every grey level, in a picture that no turn or flip leaves alone.
GREY = np.random.default_rng(0).permutation(np.arange(32 * 48) % 256).reshape(32, 48).astype("u1")
DEEP = GREY.astype("u2") * 16 + 7  # 12 bits; scaled by its range, it is GREY again.


def pixels(data, **options):
    return read_radiograph(data, **options).pixels


def saved(picture, format="PNG", **options):
    file = io.BytesIO()
    image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    image.save(file, format, **options)
    return file.getvalue()


def tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def png_16(channels, colour_type):
    """Pillow writes 16 bits for plain grey only."""
    rows, columns = channels.shape[:2]
    lines = b"".join(b"\0" + row.astype(">u2").tobytes() for row in channels)
    chunks = (
        b"IHDR" + struct.pack(">2I5B", columns, rows, 16, colour_type, 0, 0, 0),
        b"IDAT" + zlib.compress(lines),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def item(**attributes):
    made = Dataset()
    with warnings.catch_warnings(action="ignore"):  # Many values are wrong on purpose.
        made.update(attributes)
    return made


def dataset(stored=DEEP, **attributes):
    made = item(
        SOPClassUID=uid.ComputedRadiographyImageStorage,
        SOPInstanceUID="1.2.3",
        Modality="CR",
        Rows=stored.shape[0],
        Columns=stored.shape[1],
        SamplesPerPixel=1 if stored.ndim == 2 else 3,
        PlanarConfiguration=0,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=8 * stored.itemsize,
        BitsStored=8 * stored.itemsize,
        PixelRepresentation=int(stored.dtype.kind == "i"),
        PixelData=stored.tobytes(),
    )
    made.update(item(**attributes))
    if "PixelPaddingValue" in made:
        made["PixelPaddingValue"].VR = "US"
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return made


def written(made, syntax=None):
    if syntax:
        made.file_meta.TransferSyntaxUID = syntax
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        dcmwrite(file, made, enforce_file_format=True)
    return file.getvalue()


def dicom(stored=DEEP, syntax=None, **attributes):
    return written(dataset(stored, **attributes), syntax)


def encapsulated(syntax, stream, stored=DEEP, **attributes):
    return dicom(stored, syntax, PixelData=encapsulate([stream]), **attributes)


def code_stream(syntax, stored, bits=None):
    """Only JPEG 2000 knows of signs, so the others get the bit patterns."""
    bits = bits or 8 * stored.itemsize
    if syntax in (uid.HTJ2KLossless, uid.HTJ2K):
        return imagecodecs.htj2k_encode(stored, reversible=True)
    if syntax in uid.JPEG2000TransferSyntaxes:
        level = 45 if syntax == uid.JPEG2000 else 0
        return imagecodecs.jpeg2k_encode(
            stored, level, codecformat="j2k", bitspersample=bits, reversible=not level
        )
    patterns = stored.view(f"u{stored.itemsize}") & (1 << bits) - 1
    if syntax == uid.JPEGLSLossless:
        return imagecodecs.jpegls_encode(patterns)
    lossless = syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1)
    return imagecodecs.jpeg8_encode(
        patterns, 1 if lossless else 95, lossless=lossless, bitspersample=bits
    )


def compressed(syntax, stored=DEEP, **attributes):
    if syntax == uid.RLELossless:
        (made := dataset(stored, **attributes)).compress(syntax, generate_instance_uid=False)
        return written(made)
    stream = code_stream(syntax, stored, attributes.get("BitsStored"))
    return encapsulated(syntax, stream, stored, **attributes)


def malformed(stored=DEEP, **raw):
    """A file whose attributes are (VR, bytes) that pydicom would refuse to write."""
    made = dataset(stored)
    made["PixelData"].VR = "OW"
    made.set_original_encoding(False, True, made._character_set)
    for keyword, (vr, value) in raw.items():
        made._dict[Tag(keyword)] = RawDataElement(
            Tag(keyword), vr, len(value), value, 0, False, True
        )
    return written(made)


def table(entries, first=0, bits=16, vr="OW"):
    made = Dataset()
    made.add_new("LUTDescriptor", "US", [len(entries) % 65536, first % 65536, bits])
    made.add_new("LUTData", vr, entries.tobytes() if vr == "OW" else entries.tolist())
    return [made]
