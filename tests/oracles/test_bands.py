"""The judge and the reference that is made from runs, on arrays that stand in for a framework."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from fuzzer.targets.native.shadows import PlainRun, ShadowRuns
from fuzzer.targets.run.outcome import Outcome
from oracles.drift import DriftRule
from oracles.judge import judge, resolution
from oracles.native.bands import band_around
from oracles.native.shadowed import ShadowReference
from oracles.reference import Observed
from oracles.verdicts import Result, Unchecked


def floats(values):
    return np.array(values, "float32")


def admits(plain, shadows, actual):
    return bool(band_around(floats([plain]), [floats([one]) for one in shadows]).admits(floats([actual])).all())


@dataclass
class Logits:
    """One value in each call. Rounding moves each element by `noise`, or else by a millionth of itself."""

    plains: list
    noise: object = None
    wide: object = None
    failure: str = ""
    asked: list = field(default_factory=list)

    def plain(self):
        return [run if isinstance(run, PlainRun) else PlainRun([floats(run)]) for run in self.plains]

    def shadows(self, call, kind, seeds):
        self.asked.append(kind)
        [plain] = self.plain()[call].arrays
        if self.failure:
            return ShadowRuns([], self.failure)
        if kind == "wide":
            return ShadowRuns([[plain if self.wide is None else np.array(self.wide)]])
        return ShadowRuns([[plain + floats(plain * 1e-6 if self.noise is None else self.noise)]])

    def observed(self, call):
        return [Observed("logits")]

    def passed_in(self, place):
        return None


def ran(*calls):
    return Outcome("ran", [[floats(values)] for values in calls])


def judged(runs, *calls, **options):
    return judge(ShadowReference(runs), ran(*calls), **options)


def test_an_element_with_correct_digits_is_held_to_four_deviations():
    assert admits(100, [101, 99.5], 103.9)
    assert not admits(100, [101, 99.5], 104.1)


def test_an_element_without_a_correct_digit_is_held_only_to_its_order_of_magnitude():
    assert admits(0, [0, 2e33], 1e34)
    assert not admits(0, [0, 2e33], 4e34)
    assert not admits(0, [1e-7, -1e-7], 1e-5)


def test_at_the_edge_of_a_domain_the_finite_shadows_give_the_band():
    shadows = [np.nan, 7e-4, np.nan, 3e-4]
    assert [admits(0, shadows, actual) for actual in (5e-4, np.nan, 1)] == [True, True, False]
    assert admits(0, [np.nan] * 5 + [1e-9], 1)


def test_a_nan_at_the_edge_of_a_domain_is_no_pass():
    class AtEdge(Logits):
        def shadows(self, call, kind, seeds):
            return ShadowRuns([[floats([np.nan])], [floats([7e-4])]])

    assert judged(AtEdge([[0]]), [np.nan]).result is Result.NOT_CHECKED


@pytest.mark.parametrize("large", [-1e9, 5e8, -np.inf])
def test_a_large_element_excuses_no_other(large):
    judgement = judged(Logits([[large, 2, 3]], noise=[0, 2e-6, 3e-6]), [large, 2.001, 3])
    assert judgement.verdict == "wrong-value"
    assert judgement.detail.startswith("logits[1] is 2.001, but eager gives 2.0, and rounding permits")


def test_an_equal_result_needs_no_shadow_and_is_checked_to_its_last_place():
    runs = Logits([[1, 2]], noise=100)
    assert judged(runs, [1, 2]).passed
    assert (resolution(ShadowReference(runs), ran([1, 2])), runs.asked) == (2**-23, [])


@pytest.mark.parametrize("mask", [-1e9, -np.inf, 0, -1, 50])
def test_sharp_masked_elements_do_not_vouch_for_blind_ones(mask):
    runs = Logits([[mask] * 98 + [1, 2]], noise=[0] * 98 + [1, 2])
    judgement = judged(runs, [mask] * 98 + [-1, -2])
    assert judgement.verdict == "inconclusive"
    assert judgement.unchecked == (
        Unchecked("logits", "2 of 100 elements are far from eager's, but rounding could explain that"),
    )


def test_an_output_that_is_blind_says_by_how_much():
    judgement = judged(Logits([[1, 2]], noise=[1, 2]), [0, 0])
    assert judgement.unchecked == (Unchecked("logits", "rounding alone could move it by 200%"),)


@pytest.mark.parametrize(("index", "result"), [(5, Result.PASSED), (-777, Result.NOT_CHECKED)])
def test_an_index_at_a_tie_passes_only_if_it_is_among_those_of_the_shadows(index, result):
    class Tied(Logits):
        def shadows(self, call, kind, seeds):
            return ShadowRuns([[np.array([7] + [1] * 31)]])

    runs = Tied([PlainRun([np.array([0] + [1] * 31)])])
    assert judge(ShadowReference(runs), Outcome("ran", [[np.array([index] + [1] * 31)]])).result is result


def test_close_agreement_checks_an_element_whose_band_is_blind():
    runs = Logits([[1, 2]], noise=1)
    assert judged(runs, [1.01, 2]).passed
    assert 0.01 < resolution(ShadowReference(runs), ran([1.01, 2])) < 0.1
    assert judged(runs, [1.1, 2]).verdict == "inconclusive"


def test_a_value_that_is_zero_in_theory_is_judged_absolutely():
    zero = Logits([[1e-8, -2e-8]], noise=3e-8, wide=[1e-17, 0])
    assert judged(zero, [-3e-8, 1e-8]).passed
    assert judged(zero, [1e-5, 1e-8]).verdict == "wrong-value"
    small = Logits([[1e-8, -2e-8]], noise=3e-8, wide=[2e-8, -1e-8])
    assert judged(small, [-3e-8, 1e-8]).verdict == "inconclusive"


def test_a_call_without_one_result_is_named_and_hides_no_other():
    runs = Logits([[1, 2], PlainRun([floats([3, 4])], undefined="it draws random numbers")])
    judgement = judged(runs, [1, 2], [0, 0])
    assert judgement.result is Result.NOT_CHECKED
    assert judgement.unchecked == (Unchecked("every output in call 2", "it draws random numbers"),)
    assert judged(runs, [1, 3], [0, 0]).verdict == "wrong-value"


def test_what_is_left_out_is_named_beside_drift():
    runs = Logits([[1, 2], PlainRun([], refusal="IndexError: no")], noise=1e-3)
    judgement = judged(runs, [1.001, 2], [0], baseline=ran([1, 2], [0]), drift=DriftRule(rtol=1e-4))
    assert (judgement.verdict, judgement.unchecked[0].why) == ("drift", "eager refuses this call: IndexError: no")


def test_a_call_that_gave_no_result_is_no_pass():
    assert judged(Logits([[1], [2]]), [1]).result is Result.NOT_CHECKED


def test_unequal_runs_are_a_finding_where_equal_bits_are_promised():
    runs = Logits([[1, 2]])
    assert judged(runs, [1, 2], [1.000001, 2]).passed
    assert judged(runs, [1, 2], [1.000001, 2], deterministic=True).verdict == "nondeterministic"


def test_a_reference_that_did_not_run_passes_nothing_and_excuses_no_crash():
    reference = ShadowReference(Logits([PlainRun([], failure="the runner was killed")]))
    assert judge(reference, ran([1])).verdict == "aborted"
    assert judge(reference, Outcome("error", message="no")).verdict == "aborted"
    assert judge(reference, Outcome("crash", message="SIGSEGV")).verdict == "crash"


def test_a_result_is_not_checked_if_every_shadow_raised():
    judgement = judged(Logits([[1, 2]], failure="AttributeError: gone"), [1.001, 2])
    assert (judgement.verdict, "no shadow ran: AttributeError: gone" in judgement.detail) == ("inconclusive", True)
