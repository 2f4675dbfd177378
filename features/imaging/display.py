"""DICOM's greyscale pipeline (PS3.3 C.11): Modality LUT, VOI, then one inversion."""

import numpy as np
from pydicom import Dataset, uid

from features.imaging import grey, header, ranges
from features.imaging.grey import Curve, Shutter, Stored, Values
from features.imaging.radiograph import Pixels

Span = tuple[float, float]

# In these, the Modality LUT leads back to X-ray intensity, for measuring (PS3.3 C.8.7.1.1.2).
_SHOWN_AS_STORED = {
    uid.XRayAngiographicImageStorage,
    uid.XRayRadiofluoroscopicImageStorage,
    "1.2.840.10008.5.1.4.1.1.12.3",  # The retired class of biplane angiograms.
}


def display(
    stored: Stored,
    dataset: Dataset,
    shutter: Shutter | None,
    render: grey.Renderer,
    blurred: bool = False,
) -> Pixels:
    """The picture as a viewer first shows it. ``blurred`` values are means of several pixels."""
    padding = _padding(dataset, stored)
    modality = _modality_lut(dataset)
    unused = grey.with_fringe(stored, padding, shutter) if blurred else shutter
    low, high, sample = ranges.usage(stored, padding, unused)
    # A table need not be monotonic, so its extremes can lie between the ends.
    outputs = modality(np.linspace(low, high, int(min(high - low, 65535)) + 2))
    used = ranges.Usage(outputs.min(), outputs.max(), modality(sample))

    ends = modality(_type_ends(dataset))
    voi = grey.ramp(used.low, used.high)
    if stated := _voi(dataset, signed=ends.min() < 0):
        voi = stated[0] if ranges.fits(*stated, used) else voi
    elif np.ptp(_type_ends(dataset)) == 255:  # Like any 8-bit file, it keeps its values.
        kept = grey.ramp(*np.sort(ends))
        voi = voi if ranges.is_flat(kept, used) else kept
    if _is_inverted(dataset):
        voi = grey.inverse(voi)
    return render(stored, lambda values: voi(modality(values)), padding, shutter)


def _is_inverted(dataset: Dataset) -> bool:
    """MONOCHROME1 and INVERSE state the same fact; together they do not cancel."""
    return (
        header.text(dataset, "PhotometricInterpretation") == "MONOCHROME1"
        or header.text(dataset, "PresentationLUTShape") == "INVERSE"
    )


def _type_ends(dataset: Dataset) -> Values:
    """The lowest and highest value that the stored bits could hold."""
    levels = 2.0 ** header.number(dataset, "BitsStored", 32)
    return np.array([0, levels - 1]) - (levels / 2 if _is_signed(dataset) else 0)


def _is_signed(dataset: Dataset) -> bool:
    return header.number(dataset, "PixelRepresentation", 0) == 1


def _word(value: float, signed: bool) -> int:
    """A 16-bit attribute whose VR, US or SS, writers often get wrong."""
    word = int(value) & 0xFFFF
    return word - 0x10000 if signed and word >= 0x8000 else word


def _padding(dataset: Dataset, stored: Stored) -> tuple[int, int] | None:
    first = header.numbers(dataset, "PixelPaddingValue")[:1]
    if not first:
        return None
    limits = first + header.numbers(dataset, "PixelPaddingRangeLimit")[:1]
    ends = [_word(limit, stored.dtype.kind == "i") for limit in limits]
    return min(ends), max(ends)


def _modality_lut(dataset: Dataset) -> Curve:
    if header.sop_class(dataset) in _SHOWN_AS_STORED:
        return lambda values: values
    if table := _table(dataset, "ModalityLUTSequence", _is_signed(dataset)):
        return table[0]
    rescale = header.group(dataset, "PixelValueTransformationSequence")
    slope = header.number(rescale, "RescaleSlope", 1) or 1
    intercept = header.number(rescale, "RescaleIntercept", 0)
    return lambda values: values * slope + intercept


def _voi(dataset: Dataset, signed: bool) -> tuple[Curve, Span] | None:
    """The file's table or window, and the values over which it changes."""
    holder = header.group(dataset, "FrameVOILUTSequence")
    if table := _table(holder, "VOILUTSequence", signed):
        look_up, white, span = table
        return (lambda values: look_up(values) / white), span
    centres, widths = header.numbers(holder, "WindowCenter"), header.numbers(holder, "WindowWidth")
    if centres and widths and widths[0] > 0:
        centre, width, function = centres[0], widths[0], header.text(holder, "VOILUTFunction")
        return _window(centre, width, function), (centre - width / 2, centre + width / 2)
    return None


def _window(centre: float, width: float, function: str) -> Curve:
    """PS3.3 C.11.2.1.2 and C.11.2.1.3."""
    if function == "SIGMOID":
        return lambda values: 1 / (1 + np.exp(-4 * (values - centre) / width))
    if function == "LINEAR_EXACT" or width < 1:
        return grey.ramp(centre - width / 2, centre + width / 2)
    return grey.ramp(centre - width / 2, centre + width / 2 - 1)


def _table(dataset: Dataset, keyword: str, signed: bool) -> tuple[Curve, int, Span] | None:
    """The first sound table of a sequence, its output for white, and where it changes.

    pydicom's ``apply_voi`` is no substitute: it wraps the index of a long table of 8-bit entries.
    """
    for item in header.items(dataset, keyword):
        descriptor = header.numbers(item, "LUTDescriptor")
        if len(descriptor) != 3:
            continue
        count = _word(descriptor[0], signed=False) or 0x10000
        entries = _entries(item, count)
        if len(entries) == count:
            white = _white(entries, int(descriptor[2]))
            first = _word(descriptor[1], signed)
            # Many tables cover 16 bits, and are flat or nearly so for most of them.
            changes = np.cumsum(np.abs(np.diff(entries, prepend=entries[0])))
            start, end = first + np.searchsorted(changes, changes[-1] * np.array([0.005, 0.995]))
            return _look_up(entries, first), white, (start, end)
    return None


def _white(entries: Values, declared_bits: int) -> int:
    """Some devices declare 16 bits for 12-bit entries, and some the reverse."""
    used_bits = max(8, int(entries.max()).bit_length())
    return 2 ** (declared_bits if 0 <= declared_bits - used_bits < 4 else used_bits) - 1


def _entries(item: Dataset, count: int) -> Values:
    data = next(iter(header.values(item, "LUTData")), None)
    if not isinstance(data, bytes):
        return np.array(header.numbers(item, "LUTData")[:count])
    word = ">u2" if item.original_encoding[1] is False else "<u2"
    if len(data) >= 2 * count:
        return np.frombuffer(data, word, count).astype(np.float64)
    packed = len(data) == count + count % 2  # 8-bit entries may come two to a word.
    return np.frombuffer(data, np.uint8, count if packed else 0).astype(np.float64)


def _look_up(entries: Values, first: int) -> Curve:
    return lambda values: entries.take(np.rint(values - first).astype(np.intp), mode="clip")
