"""The reference for native calls on the real frameworks. Each rule that excuses something has a fault beside it."""

import numpy as np
import pytest

from cluster.worker.preparation import prepared
from fuzzer.targets.native import shadows
from fuzzer.targets.run.outcome import Outcome
from oracles.judge import judge
from oracles.verdicts import Result
from tests.support.helpers import result_in

pytestmark = pytest.mark.frameworks
X = 'x = input((4, 4), "float32", seed=1)\nhidden = constant((4,), "bool", values=[False, True, False, True])\n'
ERROR = Outcome("error", message="planted")
CRASH = Outcome("crash", message="SIGSEGV")


def with_fault(examiner, text, change, position=0, mode=None):
    """The judgement on the baseline's own results, once `change` has been applied to one output of the first call."""
    run = examiner.run_baseline(examiner.parse(X + text), mode)
    calls = [list(call) for call in run.outcome.calls[:-1]]
    calls[0][position] = np.asarray(change(calls[0][position].copy()), calls[0][position].dtype)
    return judge(run.reference, Outcome("ran", calls))


def slightly_off(array):
    return array * 1.0001


def with_element(at, value):
    def change(array):
        array.flat[at] = value
        return array

    return change


def test_small_elements_are_judged_beside_a_large_one(torch):
    text = "output(torch.exp(input((4,), 'float32', values=[20, 1, 2, 3])))"
    assert with_fault(torch, text, with_element(2, 7.39)).verdict == "wrong-value"


@pytest.mark.parametrize(
    "attention",
    [
        "torch.softmax(torch.masked_fill(x, hidden, -inf), 1) @ x",
        "torch.softmax(x + torch.masked_fill(zeros_like(x), hidden, -inf), 1) @ x",
        "torch.softmax(x + torch.masked_fill(zeros_like(x), hidden[:, None], -3.4028234e38), 1) @ x",
        "torch.nn.functional.scaled_dot_product_attention(x, x, x, attn_mask=hidden)",
    ],
)
def test_gradients_and_indices_are_judged_behind_a_mask(torch, attention):
    text = f"y = {attention}\noutput(grad(y, x), torch.argmax(y, 1))"
    assert with_fault(torch, text, slightly_off).verdict == "wrong-gradient"
    assert with_fault(torch, text, with_element(0, np.nan)).verdict == "wrong-gradient"
    assert with_fault(torch, text, lambda indices: (indices + 1) % 4, 1).verdict == "wrong-value"
    assert result_in(torch, torch.parse(X + text), "decomposed").judgement.passed


@pytest.mark.parametrize(
    "extreme",
    [
        "torch.max(x * 3)",
        "torch.linalg.vector_norm(x * 3, inf)",
        "torch.scatter_reduce(x * 3, 0, zeros((4, 4), dtype='int64'), x * 2, 'amax')",
    ],
)
def test_noise_does_not_hide_the_gradient_of_an_extreme(torch, extreme):
    assert with_fault(torch, f"output(grad({extreme}, x))", slightly_off).verdict == "wrong-gradient"


def test_only_the_gradients_that_depend_on_a_nan_are_left_out(torch):
    text = "z = input((3,), 'float32', values=[nan, 1, 2])\noutput(grad(torch.nn.functional.hardtanh(z, -3.0, 3.0), z))"
    judgement = with_fault(torch, text, with_element(0, 5))
    assert (judgement.result, "1 of 3 elements differ from eager" in judgement.detail) == (Result.NOT_CHECKED, True)
    assert with_fault(torch, text, with_element(1, 5)).verdict == "wrong-gradient"


def test_a_nan_may_spread_in_a_gradient_only_once_one_takes_part(torch):
    text = "z = input((3,), 'float32', values=[{}, 1, 2])\noutput(grad(torch.nn.functional.hardtanh(z, -3.0, 3.0), z))"
    assert not with_fault(torch, text.format("nan"), with_element(1, np.nan)).is_finding
    assert with_fault(torch, text.format(0.5), with_element(1, np.nan)).verdict == "wrong-gradient"


def test_only_an_element_at_a_kink_may_have_either_derivative(torch):
    text = "z = input((3,), 'float32', values=[0, 1, 2])\noutput(grad(sum(torch.relu(z)), z))"
    assert not with_fault(torch, text, with_element(0, 1)).is_finding
    assert with_fault(torch, text, with_element(1, 0)).verdict == "wrong-gradient"


def test_only_an_element_that_overflows_a_signed_integer_is_left_out(torch):
    text = "output(torch.mul(input((2,), 'int32', values=[9, 1]), 400000000))"
    assert with_fault(torch, text, with_element(0, 2**31 - 1)).result is Result.NOT_CHECKED
    assert with_fault(torch, text, with_element(1, 2**31 - 1)).verdict == "wrong-value"


def test_only_a_nan_that_comes_from_infinities_is_left_out(torch):
    text = "z = input((3,), 'float32', values=[inf, nan, 2])\noutput(torch.sub(z, z * 2))"
    assert with_fault(torch, text, with_element(0, 0)).result is Result.NOT_CHECKED
    assert "is 0.0, but eager gives nan" in with_fault(torch, text, with_element(1, 0)).detail
    assert with_fault(torch, text, with_element(2, 0)).verdict == "wrong-value"


def test_cancellation_inside_an_op_widens_only_the_band_of_that_element(torch):
    text = "output(torch.log_softmax(input((3,), 'float32', values=[15, 0, 1]), 0))"
    assert not with_fault(torch, text, lambda y: y + np.array([2e-7, 0, 0])).is_finding
    assert with_fault(torch, text, lambda y: y + np.array([2e-5, 0, 0])).verdict == "wrong-value"


def test_cancellation_inside_an_in_place_op_shows_too(torch):
    text = "z = input((3,), 'float32', values=[1000.25, -1000, 4])\ntorch.Tensor.cumsum_(z, 0)\noutput(z + 0)"
    assert not with_fault(torch, text, with_element(1, 0.25006)).is_finding
    assert with_fault(torch, text, with_element(1, 0.26)).verdict == "wrong-value"


def test_a_python_fraction_may_be_compared_as_written_or_as_rounded(torch):
    text = "output(torch.gt(input((2,), 'bfloat16', values=[0.1, 0.2]), 0.1))"
    assert not with_fault(torch, text, with_element(0, True)).is_finding
    assert with_fault(torch, text, with_element(1, False)).verdict == "wrong-value"


def test_a_polynomial_may_round_in_each_step_of_its_recurrence(torch):
    text = "output(torch.special.hermite_polynomial_he(input((1,), 'int32', values=6), 18))"
    assert with_fault(torch, text, lambda array: array * (1 + 3.2e-6)).verdict == "ok"
    assert with_fault(torch, text, slightly_off).verdict == "wrong-value"


def test_erf_has_a_small_absolute_error(torch):
    text = "output(torch.erf(x * 1e-3))"
    assert not with_fault(torch, text, lambda y: y + 2e-7).is_finding
    assert with_fault(torch, text, lambda y: y + 1e-5).verdict == "wrong-value"


def test_bytes_may_be_interpolated_one_step_apart(torch):
    text = "z = input((1, 1, 2, 2), 'uint8', values=[10, 50, 90, 30])\n"
    text += "output(torch.nn.functional.interpolate(z, scale_factor=1.7, mode='bilinear'))"
    assert not with_fault(torch, text, lambda y: y + 1).is_finding
    assert with_fault(torch, text, lambda y: y + 9).verdict == "wrong-value"


def test_a_lost_update_of_running_statistics_is_caught(torch):
    text = "mean = input((4,), 'float32', values=0)\nvariance = input((4,), 'float32', values=1)\n"
    text += "output(torch.nn.functional.batch_norm(x, mean, variance, training=True))"
    run = torch.run_baseline(torch.parse(X + text))
    position = run.graph.observed.index("mean")
    assert with_fault(torch, text, slightly_off, position).verdict == "wrong-value"


@pytest.mark.parametrize(
    ("lucky", "sound"),
    [
        (
            "output(torch.cat([x, input((0,), 'float32', seed=1)]))",
            "output(torch.cat([x, input((0, 4), 'float32', seed=1)]))",
        ),
        (
            "output(torch.nn.functional.dropout(astype(x * 9, 'int32'), p=0.0))",
            "output(torch.add(astype(x * 9, 'int32'), 1.0))",
        ),
    ],
)
def test_a_call_that_eager_takes_by_luck_may_raise_but_may_not_crash_or_be_wrong(torch, lucky, sound):
    reference = torch.reference(torch.parse(X + lucky))
    assert judge(reference, ERROR).verdict == "undefined"
    assert judge(reference, CRASH).verdict == "crash"
    assert with_fault(torch, lucky, lambda y: y + 1).verdict == "wrong-value"
    assert judge(torch.reference(torch.parse(X + sound)), ERROR).verdict == "error"


WINDOWS = "torch.Tensor.unfold(x, 1, 2, {})"
POOL = "torch.nn.functional.fractional_max_pool2d(x[None], 2, output_size=2, _random_samples=at)"
SELF_OVERLAP = "a write to a tensor that overlaps itself"


@pytest.mark.parametrize(
    ("reason", "text", "bad", "good"),
    [
        ("it draws random numbers", "output(torch.nn.functional.dropout(x, 0.5, {}))", True, False),
        ("it reads memory that nothing wrote", "output(torch.{}_like(x))", "empty", "ones"),
        ("a cast from float that is out of range", "output(torch.Tensor.to(x * {}, torch.int8))", 1e30, 10),
        ("two writes to one element", "x[input((2,), 'int64', values={})] = x[:2] * 2\noutput(x)", [3, 3], [2, 3]),
        ("random samples must be", f"at = full((1, 1, 2), {{}}, dtype='float32')\noutput({POOL})", 9.0, 0.5),
        (
            "input_dtype is not",
            "output(torch.ops.aten._softmax_backward_data(x, x, 0, torch.{}))",
            "float64",
            "float32",
        ),
        ("overlaps another operand", "torch.Tensor.add_(x[:, :2], x[:, {}])\noutput(x)", "1:3", "2:"),
        ("overlaps another operand", "output(torch.Tensor.masked_scatter_(x, x > 0, {}))", "x", "x * 2"),
        ("overlaps another operand", "output(torch.Tensor.{})", "addmm_(x, x, x)", "mul_(x, x)"),
        (
            "one parameter for each channel",
            "y, m, s = torch.ops.aten._native_batch_norm_legit(x, x[0, :{}], None, True, 0.1, 0.5)\noutput(y)",
            3,
            4,
        ),
        ("a polynomial of a NaN", "output(torch.special.laguerre_polynomial_l(x * {}, 3), exp(x))", "nan", 2),
        ("does not converge", "output(torch.linalg.svdvals(x * {}), exp(x))", "inf", 2),
        (SELF_OVERLAP, f"torch.Tensor.mul_({WINDOWS}, 2)\noutput(x)", 1, 2),
        (SELF_OVERLAP, "torch.Tensor.fill_(torch.as_strided(x, (2, 2), ({}, 1)), 2)\noutput(x)", 1, 2),
        (SELF_OVERLAP, "torch.Tensor.add_(torch.select(torch.Tensor.expand(x, ({}, 4, 4)), 0, 0), 1)\noutput(x)", 2, 1),
        (SELF_OVERLAP, "output(torch.as_strided_scatter(x, x[:2, :2] * 2, (2, 2), ({}, 1)))", 1, 2),
        (SELF_OVERLAP, f"output(torch.select_scatter({WINDOWS}, x[:, :2] * 2, 1, 0))", 1, 2),
    ],
)
def test_a_call_is_undefined_only_for_its_reason(torch, reason, text, bad, good):
    assert_undefined_only_for(torch, reason, text.format(bad), text.format(good))


def assert_undefined_only_for(examiner, reason, bad, good, mode=None):
    """Another value in the bad call is neither blamed nor passed. The same change in the good call is caught."""
    judgement = with_fault(examiner, bad, lambda y: y + 3, mode=mode)
    assert (judgement.verdict, reason in judgement.detail) == ("undefined", True), judgement
    assert judgement.result is Result.NOT_CHECKED
    assert with_fault(examiner, good, lambda y: y + 3, mode=mode).verdict == "wrong-value"


def test_autocast_leaves_only_an_op_that_it_changes_from_inside_unchecked(torch):
    bad, good = "output(torch.linalg.pinv(x))", "output(torch.mm(x, x))"
    assert_undefined_only_for(torch, "autocast acts inside", bad, good, torch.framework.mode_named("eager_autocast"))


DROPOUT = "output(onnx.Dropout(x, input((), 'float32', values=0.5), input((), 'bool', values={})))"
SORT = "keys, values = jax.lax.sort_key_val(jax.lax.sign(x), x, is_stable={})\noutput(values)"
SCATTER = "output(jax.lax.neg(scatter(x, input((2,), 'int32', values={}), x[:2])))"
DIVISION = "output(jax.lax.div(input((2,), 'int32', values=[-2147483648, 7]), input((2,), 'int32', values={})))"


@pytest.mark.parametrize(
    ("target", "reason", "text", "bad", "good"),
    [
        ("onnxruntime", "keepdims must be 0 or 1", "output(onnx.ReduceL2(x, keepdims={}))", 2, 1),
        ("onnxruntime", "a type that graphs lack", "output(astype(onnx.Cast(x, to={}), 'float32'))", 17, 10),
        ("onnxruntime", "it draws random numbers", DROPOUT, True, False),
        ("onnxruntime", "out of range", "output(onnx.Cast(x * {}, to=3))", 1e30, 10),
        ("jax", "out of range", "output(jax.lax.convert_element_type(x * {}, 'int8'))", 1e30, 10),
        ("jax", "an integer division", DIVISION, [2, 0], [2, 1]),
        ("jax", "an integer division", DIVISION, [-1, 2], [2, -1]),
        ("jax", "an unstable sort", SORT, False, True),
        ("jax", "two writes to one element", SCATTER, [3, 3], [2, 3]),
        ("jax", "needs a Python value", "output(jax.lax.index_in_dim(x, {}))", "astype(x[0, 0] > 9, 'int32')", 0),
    ],
)
def test_a_call_of_another_framework_is_undefined_only_for_its_reason(examiner_of, target, reason, text, bad, good):
    assert_undefined_only_for(examiner_of(target), reason, text.format(bad), text.format(good))


@pytest.mark.parametrize(
    ("target", "text"),
    [("torch", "output(torch.nn.functional.dropout(x, 0.5, True))"), ("onnxruntime", DROPOUT.format(True))],
)
def test_a_random_call_may_not_raise_or_crash(examiner_of, target, text):
    examiner = examiner_of(target)
    reference = examiner.reference(examiner.parse(X + text))
    assert [judge(reference, outcome).verdict for outcome in (ERROR, CRASH)] == ["error", "crash"]


def test_a_later_call_that_eager_refuses_is_named(torch):
    text = "at = input((1,), 'int64', values=0)\noutput(torch.index_select(x, 0, at))\n"
    judgement = torch.run_baseline(torch.parse(X + text + "again(at=input((1,), 'int64', values=9))")).judgement
    assert (judgement.verdict, "eager refuses this call: IndexError" in judgement.detail) == ("undefined", True)


@pytest.mark.parametrize(
    ("target", "op", "broken"),
    [("torch", "torch.exp", "Watched"), ("onnxruntime", "onnx.Exp", "run_node")],
)
def test_a_fault_of_the_shadows_is_no_refusal_and_no_pass(examiner_of, monkeypatch, request, target, op, broken):
    examiner = examiner_of(target)
    module = shadows.shadows_module(examiner.framework)
    graph = examiner.parse(f"{X}output({op}(x))")
    monkeypatch.setattr(shadows, "shadows_module", lambda _: f"(setattr({module}, {broken!r}, None) or {module})")
    request.addfinalizer(lambda: examiner.session.refresh(examiner.baseline))
    judgement = examiner.run_baseline(graph).judgement
    assert (judgement.verdict, "the reference did not run: TypeError" in judgement.detail) == ("aborted", True)
    assert prepared(examiner, examiner.baseline, graph, resize=False, only_sharp=True).verdict == "aborted"


def quantized(largest_weight):
    return f"""step = constant((), "float32", values=0.03)
zero = constant((), "uint8", values=128)
w = constant((4, 64), "int8", seed=1, kind="integers", low={-largest_weight}, high={largest_weight})
weights = onnx.DequantizeLinear(w, constant((), "float32", values={0.5 / largest_weight}))
sums = onnx.MatMul(onnx.DequantizeLinear(onnx.QuantizeLinear(x, step, zero), step, zero), weights)
output(onnx.DequantizeLinear(onnx.QuantizeLinear(sums, step, zero), step, zero))"""


def test_onnxruntime_may_be_one_quantization_step_off(examiner_of):
    examiner = examiner_of("onnxruntime")
    assert not with_fault(examiner, quantized(63), lambda y: y + 0.03 * (np.arange(64) % 8 == 0)).is_finding
    assert with_fault(examiner, quantized(63), lambda y: y * 1.3).verdict == "wrong-value"


def test_onnxruntime_is_not_blamed_and_not_passed_where_its_kernels_may_saturate(examiner_of):
    examiner = examiner_of("onnxruntime")
    graph = examiner.parse(X + quantized(127))
    assert not result_in(examiner, graph, "all").judgement.is_finding
    judgement = with_fault(examiner, quantized(127), lambda y: y * 1.3)
    assert judgement.verdict == ("inconclusive" if examiner.reference(graph).plain(0).doubt else "wrong-value")


def test_onnxruntime_may_compute_a_sigmoid_from_a_number_near_one(examiner_of):
    examiner, text = examiner_of("onnxruntime"), "output(onnx.Sigmoid(x - 9))"
    assert not with_fault(examiner, text, lambda y: y + 1e-7).is_finding
    assert with_fault(examiner, text, lambda y: y + 1e-5).verdict == "wrong-value"


@pytest.mark.parametrize(
    "result",
    ["torch.exp(torch.t(w)) + 1.5", "torch.mm(x[:1], torch.t(torch.reshape(w, (-1, 4))))", "torch.softmax(w, 1)"],
)
def test_pooled_noise_gives_large_tensors_bands_that_admit_rounding_and_no_fault(torch, result):
    text = f"w = input((300, 256), 'float32', seed=2)\noutput({result})"
    assert with_fault(torch, text, lambda array: array * (1 + 2**-22)).verdict == "ok"
    assert with_fault(torch, text, slightly_off).verdict == "wrong-value"
