"""From a DICOM file's pixel data to its stored values."""

import re
from contextlib import suppress
from typing import Any

from pydicom import Dataset, uid
from pydicom.pixels import get_decoder

from features.imaging import header
from features.imaging.errors import UnreadableImage
from features.imaging.grey import Stored

# Fastest first. The later ones get a turn when an earlier one refuses a file.
_PLUGINS = ("pyjpegls", "pylibjpeg", "pillow", "gdcm", "pydicom")
_PLUGINS_FOR_JPEG = ("pillow", "gdcm", "pylibjpeg")
_END_OF_JPEG = b"\xff\xd9"
_LOSSY = {
    *(uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless),
    *(uid.JPEG2000, uid.HTJ2K),
}


def stored_values(dataset: Dataset) -> Stored:
    """Rows x columns, or rows x columns x RGB."""
    syntax = dataset.file_meta.TransferSyntaxUID
    plugins = _plugins(dataset.BitsStored, syntax)
    for plugin in plugins[:-1]:
        try:
            return _decode(dataset, syntax, plugin)
        except RuntimeError:
            continue
    return _decode(dataset, syntax, plugins[-1])


def decodable_syntaxes() -> list[uid.UID]:
    """Those in which every file can be read. Lossy ones come last, so that no sender picks one."""
    found = [uid.ExplicitVRLittleEndian]
    for syntax in uid.AllTransferSyntaxes:
        with suppress(UnreadableImage):
            _plugins(12, syntax)
            found.append(syntax)
    return sorted(dict.fromkeys(found), key=lambda each: (each.is_compressed, each in _LOSSY))


def _plugins(bits: int, syntax: uid.UID) -> list[str]:
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise _no_decoder(syntax, "None can be installed: export the image uncompressed") from None
    if decoder.is_native:
        return [""]
    order: tuple[str, ...] = _PLUGINS_FOR_JPEG if syntax in uid.JPEGTransferSyntaxes else _PLUGINS
    if syntax == uid.JPEGExtended12Bit and bits > 8:
        order = ("pylibjpeg",)
    if plugins := [plugin for plugin in order if plugin in decoder.available_plugins]:
        return plugins
    package = (
        "pylibjpeg-openjpeg" if syntax in uid.JPEG2000TransferSyntaxes else "pylibjpeg-libjpeg"
    )
    raise _no_decoder(syntax, f"Install one with: pip install {package}")


def _no_decoder(syntax: uid.UID, advice: str) -> UnreadableImage:
    name = syntax if re.fullmatch(r"[0-9.]{1,64}", syntax) else "of this file"
    if syntax.name != syntax:
        name = f"{syntax.name}, {syntax}"
    return UnreadableImage(f"There is no decoder for the transfer syntax {name}. {advice}")


def _decode(dataset: Dataset, syntax: uid.UID, plugin: str) -> Stored:
    # libjpeg makes up the rest of a picture that is cut short.
    forgiving = plugin == "pylibjpeg" and syntax in uid.JPEGTransferSyntaxes
    if forgiving and dataset.PixelData.rfind(_END_OF_JPEG) < 0:
        raise UnreadableImage("The JPEG picture in the DICOM file is truncated.")
    options: dict[str, Any] = {"view_only": True, "correct_unused_bits": False}
    stored, _ = get_decoder(syntax).as_array(dataset, index=0, decoding_plugin=plugin, **options)
    return stored if stored.dtype.kind == "f" else _without_unused_bits(stored, dataset)


def _without_unused_bits(stored: Stored, dataset: Dataset) -> Stored:
    """Old devices keep overlays in the spare bits, or leave the sign unextended."""
    width, bits = 8 * stored.itemsize, dataset.BitsStored
    if bits >= width:
        return stored
    lowest = -(1 << bits - 1) if stored.dtype.kind == "i" else 0
    if stored.min() >= lowest and stored.max() < lowest + (1 << bits):
        return stored  # The usual case, which needs no copy.
    high_bit = int(header.number(dataset, "HighBit", 0))
    shifted = stored << width - 1 - (high_bit if bits <= high_bit < width else bits - 1)
    shifted >>= width - bits
    return shifted
