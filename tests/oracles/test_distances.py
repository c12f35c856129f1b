"""A tensor's distance from float32, beside eager's and those of noisy runs."""

import numpy as np
import pytest

from oracles.layers.distances import Comparison

EXACT = np.random.default_rng(0).standard_normal(20_000)


def rounded(seed, size, exact=EXACT):
    return (exact + size * np.random.default_rng(seed).standard_normal(exact.shape)).astype(np.float16)


def compared(actual, noise=0.015, exact=EXACT):
    comparison = Comparison(actual, rounded(1, 0.005, exact), exact.astype(np.float16))
    for seed in range(10, 22):
        comparison.add_noisy_run(rounded(seed, noise, exact))
    return comparison


def test_as_much_rounding_as_eagers_passes_without_noisy_runs():
    comparison = Comparison(rounded(2, 0.005), rounded(1, 0.005), EXACT.astype(np.float16))
    assert not (comparison.is_wrong or comparison.is_clearly_further)
    assert 0.01 < comparison.resolution < 0.05


def test_an_error_of_five_percent_is_wrong_and_reads_as_that():
    comparison = compared((EXACT * 1.05).astype(np.float16))
    assert comparison.is_wrong
    assert str(comparison).startswith("is 5% from float32, where eager's is 0.")


@pytest.mark.parametrize("value", [3, np.nan, np.inf])
def test_one_wrong_element_is_not_lost_in_the_mean(value):
    actual = rounded(2, 0.005)
    actual[np.argmin(np.abs(EXACT))] = value
    with np.errstate(all="ignore"):
        assert compared(actual).is_wrong


def test_a_clearly_further_tensor_is_told_even_if_the_noisy_runs_are_further_still():
    comparison = compared(rounded(2, 0.025), noise=0.05)
    assert (comparison.is_wrong, comparison.is_clearly_further) == (False, True)


def test_a_single_number_is_not_blamed_for_eagers_luck():
    exact = np.array(1.0)
    comparison = compared(np.array(1.012, np.float16), exact=exact)
    comparison.eager = exact.astype(np.float16)
    assert not (comparison.is_wrong or comparison.is_clearly_further)


def test_a_tensor_that_rounding_swamps_is_too_coarse_unless_it_is_zero_in_theory():
    assert Comparison(rounded(2, 0.3), rounded(1, 0.3), EXACT.astype(np.float16)).resolution > 0.1
    zeros = np.zeros(100)
    tensors = rounded(2, 0.01, zeros), rounded(1, 0.01, zeros), zeros.astype(np.float16)
    assert Comparison(*tensors, is_gradient=True).resolution < 0.1


def test_a_result_that_loses_the_rounding_error_it_asks_for_is_too_coarse():
    zeros = np.zeros(100, np.float16)
    comparison = Comparison(zeros, rounded(1, 0.01, zeros), zeros)
    assert (comparison.is_wrong, comparison.resolution) == (False, pytest.approx(1))
    assert str(comparison) == "is no further from float32 than eager's, but 100% from eager's"


def quantized(step, noise=0.0, seed=0, to_level=np.round):
    values = EXACT + noise * np.random.default_rng(seed).standard_normal(EXACT.shape)
    return (to_level(values / step) * step).astype(np.float32)


@pytest.mark.parametrize("step", [0.03, 0.5])
@pytest.mark.parametrize(("to_level", "is_wrong"), [(np.round, False), (np.trunc, True), (np.positive, True)])
def test_a_quantized_result_must_have_eagers_levels_but_for_a_few_flips(step, to_level, is_wrong):
    actual = quantized(step, 1e-4, 1, to_level)
    comparison = Comparison(actual, quantized(step), EXACT.astype(np.float32), is_quantized=True)
    for seed in range(10, 22):
        comparison.add_noisy_run(quantized(step, 2e-4, seed))
    assert comparison.is_wrong == is_wrong


def test_an_element_where_eager_overflows_is_left_open():
    eager = rounded(1, 0.005)
    eager[0] = np.inf
    assert Comparison(rounded(2, 0.1), eager, EXACT.astype(np.float16)).open_elements == 1


@pytest.mark.parametrize(
    ("error", "is_gradient", "is_wrong"), [(0.006, True, False), (0.01, True, True), (0.003, False, True)]
)
def test_a_float32_gradient_may_have_a_few_roundings_to_the_programs_half_type(error, is_gradient, is_wrong):
    exact = EXACT.astype(np.float32)
    comparison = Comparison(exact * np.float32(1 + error), exact, exact, is_gradient=is_gradient, half_eps=2**-7)
    assert comparison.is_wrong == is_wrong
    assert comparison.resolution >= error * 0.99
