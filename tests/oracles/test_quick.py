"""The quick pass for a model's tensors."""

import numpy as np
import pytest

from oracles.native.quick import quick_resolution

SIZE = 300_000
PLAIN = np.random.default_rng(0).standard_normal(SIZE).astype(np.float32)
PLAIN[::3] = -1e9


def moved(seed, size):
    noise = np.random.default_rng(seed + 1).uniform(-size, size, SIZE)
    return (PLAIN + noise * np.maximum(np.abs(PLAIN), 1)).astype(np.float32)


def noisy_runs(seeds):
    return [moved(seed, 1e-5) for seed in seeds]


def test_an_equal_tensor_needs_no_shadows():
    assert quick_resolution(PLAIN, PLAIN.copy(), None) == np.finfo(np.float32).eps


def test_rounding_passes_with_the_resolution_of_its_bands():
    assert 1e-5 < quick_resolution(PLAIN, moved(99, 2e-6), noisy_runs) < 1e-3


@pytest.mark.parametrize("error", [1e-3, np.nan, np.inf])
@pytest.mark.parametrize("position", [1, SIZE - 1])
def test_one_wrong_element_does_not_pass(position, error):
    actual = moved(99, 2e-6)
    actual[position] += error
    assert quick_resolution(PLAIN, actual, noisy_runs) is None


def test_a_far_element_does_not_pass_on_a_band_that_is_blind():
    def blind_at_one(seeds):
        runs = noisy_runs(seeds)
        runs[0][7] += 5
        return runs

    actual = moved(99, 2e-6)
    actual[7] += 3.3
    assert quick_resolution(PLAIN, actual, blind_at_one) is None


def test_nothing_that_differs_passes_without_shadows():
    assert quick_resolution(PLAIN, moved(99, 2e-6), lambda seeds: []) is None
