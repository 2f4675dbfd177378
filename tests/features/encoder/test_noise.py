import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import dctn
from scipy.ndimage import gaussian_filter

from features.descriptors.familiarity import unusualness, usual_values
from features.descriptors.noise import BANDS, noise_spectrum


def by_formula(picture):
    tops, lefts = (np.linspace(0, side - 16, 24).astype(int) for side in picture.shape)
    blocks = [picture[y : y + 16, x : x + 16].astype(float) for y in tops for x in lefts]
    least = sorted(block.sum() for block in blocks)[230]
    spectra = np.abs([dctn(block, norm="ortho") for block in blocks if block.sum() >= least])
    frequencies = np.hypot(*np.mgrid[:16, :16]) / 16
    bands = np.digitize(frequencies, BANDS, right=True)
    return [np.log(spectra[:, bands == n].mean(axis=1) + 0.05).mean() for n in range(1, 7)]


def film(seed, blur=0.6):
    """Soft shapes, under the noise of one detector."""
    random = np.random.default_rng(seed)
    shapes = gaussian_filter(random.normal(size=(96, 96)), 12) * random.uniform(300, 900)
    noise = gaussian_filter(random.normal(size=(96, 96)), blur) * random.uniform(6, 12)
    return (128 + shapes + noise).clip(0, 255).astype(np.uint8)


@given(rows=st.integers(16, 90), columns=st.integers(16, 90), top=st.sampled_from([1, 9, 256]))
def test_the_spectrum_follows_its_formula(rows, columns, top):
    picture = np.random.default_rng(rows).integers(top, size=(rows, columns), dtype=np.uint8)
    assert noise_spectrum(picture) == pytest.approx(by_formula(picture), abs=1e-5)


def test_a_picture_without_a_whole_block_has_a_blank_spectrum():
    assert noise_spectrum(film(0)[:15]).tolist() == [0] * 6


def test_other_equipment_is_unusual_and_other_anatomy_is_not():
    usual = usual_values([noise_spectrum(film(seed)) for seed in range(100)])
    own, other = (
        [unusualness(noise_spectrum(film(seed, blur)), usual)[0] for seed in range(100, 120)]
        for blur in (0.6, 0.8)
    )
    assert np.median(own) == pytest.approx(1, abs=0.4)
    assert min(other) > 4


def test_equal_vectors_are_usual_and_long_ones_are_refused():
    same = [np.ones(6, np.float32)] * 20
    assert unusualness(same[0], usual_values(same)) == [0]
    with pytest.raises(ValueError, match="more than 1024 values"):
        usual_values([np.zeros(1025, np.float32)])
