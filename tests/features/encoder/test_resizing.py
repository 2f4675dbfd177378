import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from features.encoder.resizing import resized

sides = st.integers(1, 300)


@given(shape=st.tuples(sides, sides), rows=sides, columns=sides, stark=st.booleans())
@example(shape=(1024, 837), rows=224, columns=224, stark=False)
@example(shape=(224, 1000), rows=224, columns=224, stark=True)
@example(shape=(1024, 5), rows=224, columns=224, stark=False)
def test_every_pixel_is_pillows(shape, rows, columns, stark):
    picture = np.random.default_rng(rows).integers(256, size=shape, dtype=np.uint8)
    if stark:
        picture = picture // 128 * 255
    expected = Image.fromarray(picture).resize((columns, rows), Image.Resampling.BICUBIC)
    assert np.array_equal(resized(picture, rows, columns), expected)
