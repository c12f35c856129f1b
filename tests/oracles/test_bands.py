"""Bands from shadow runs."""

import numpy as np

from oracles.native.bands import band_around


def admits(plain, shadows, actual):
    def as_array(value):
        return np.array([value], "float32")

    return bool(band_around(as_array(plain), list(map(as_array, shadows))).admits(as_array(actual)).all())


def test_an_element_with_correct_digits_is_held_to_four_deviations():
    assert admits(100, [101, 99.5], 103.9)
    assert not admits(100, [101, 99.5], 104.1)


def test_an_element_without_a_correct_digit_is_held_only_to_its_order_of_magnitude():
    assert admits(0, [0, 2e33], 1e34)
    assert not admits(0, [0, 2e33], 4e34)
    assert not admits(0, [1e-7, -1e-7], 1e-5)
