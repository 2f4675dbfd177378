"""Pictures at full depth, as the viewer's script reads them."""

import json
import struct

from django.http import HttpResponse

from features.imaging.depth import DeepPicture


def pixels_response(picture: DeepPicture) -> HttpResponse:
    """The length of a JSON header, that header, and the values row by row, all little-endian."""
    height, width = picture.values.shape
    white = max(int(picture.values.max()), 255)
    described = {"width": width, "height": height, "white": white}
    header = json.dumps(described | {"window": picture.window, "curve": picture.curve}).encode()
    header += b" " * (len(header) % 2)  # A browser reads 16-bit values only from an even offset.
    values = picture.values.astype("<u2" if white > 255 else "u1", copy=False)
    parts = [struct.pack("<I", len(header)), header, values.tobytes()]
    return HttpResponse(b"".join(parts), content_type="application/octet-stream")
