"""Runs a PyTorch program plainly, and as shadows: under the dispatch modes that change only its rounding."""

import contextlib
from typing import Any

import torch
import torch.utils.deterministic

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.torch.runtime import dispatch_modes
from fuzzer.targets.frameworks.torch.runtime.dispatch_modes import (
    Contiguous,
    Decomposed,
    Disturbed,
    OtherCasts,
    Tensors,
    Watched,
    Wide,
)
from fuzzer.targets.frameworks.torch.runtime.undefined import Invalid
from fuzzer.targets.frameworks.torch.runtime.unrounded import Unrounded
from fuzzer.targets.native.runtime.noise import Noise, Refused, disturbances, have_equal_bits, runs_that_end


def results_under(mode: Any, tensors: list[torch.Tensor]) -> list[Any]:
    with mode:
        results = PROGRAM.call(PROGRAM.build(), *tensors)
    return [PROGRAM.to_numpy(tensor) for tensor in results]


def fresh_tensors(arguments: list[Any]) -> list[torch.Tensor]:
    return [PROGRAM.to_tensor(*argument) for argument in arguments]


def deterministic_results(mode: Any, arguments: list[Any], fills: bool) -> list[Any]:
    """With `fills`, every new tensor starts full of NaN or of the largest integer."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = fills
    try:
        return results_under(mode, fresh_tensors(arguments))
    finally:
        torch.use_deterministic_algorithms(False)
        torch.utils.deterministic.fill_uninitialized_memory = True


def raise_if_refused(arguments: list[Any]) -> None:
    """Tells a refusal by PyTorch from a fault of the modes here, by running the call without them."""
    try:
        results_under(contextlib.nullcontext(), fresh_tensors(arguments))
    except Exception as error:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()  # raises if a device-side assertion has spoiled the process
        if isinstance(error, (MemoryError, torch.cuda.OutOfMemoryError)) or "allocate memory" in str(error):
            raise
        raise Refused(f"{type(error).__name__}: {error}") from None


def reads_unwritten_memory(arguments: list[Any], results: list[Any], filled: list[Any]) -> bool:
    """The deterministic setting that fills memory also picks other kernels on a GPU, so both runs must have it."""
    if have_equal_bits(results, filled):
        return False
    if torch.cuda.is_initialized():
        results = deterministic_results(Contiguous(), arguments, False)
    return not have_equal_bits(results, deterministic_results(Contiguous(), arguments, True))


def depends_on_casts(arguments: list[Any], results: list[Any]) -> bool:
    """A model may cast log(0) to an integer, and then drop that element with `where`, as T5 does."""
    for stand_in in OtherCasts.STAND_INS:
        try:
            if not have_equal_bits(results, results_under(OtherCasts(stand_in), fresh_tensors(arguments))):
                return True
        except Exception:  # the stand-in was used, perhaps as an index
            return True
    return False


def plain_run(arguments: list[Any], is_users: bool = False) -> tuple[list[Any], dict[str, Any]]:
    """Gives the results of one call, and the fields of its `PlainRun`. Raises Refused if PyTorch refuses the call.

    A user's program starts from the same seeds in every run, and is worth more runs to learn whether it is defined.
    """
    watched = Watched(is_seeded=is_users)
    try:
        with watched.bodies.followed():
            results = results_under(watched, fresh_tensors(arguments))
    except Invalid as reason:
        return [], {"invalid": str(reason)}
    except torch.linalg.LinAlgError:  # under a dispatch mode, svdvals and its kin also compute their vectors
        raise_if_refused(arguments)
        return [], {"invalid": "it has no reference, since a factorization of its operand does not converge"}
    except Exception:
        raise_if_refused(arguments)
        raise
    if watched.casts_out_of_range and (not is_users or depends_on_casts(arguments, results)):
        watched.remarks.setdefault("undefined", "a cast from float that is out of range")
    if "undefined" in watched.remarks:
        return results, watched.remarks
    try:
        unwatched = deterministic_results(contextlib.nullcontext(), arguments, True)
    except Exception:
        raise_if_refused(arguments)
        raise
    # A dispatch mode hides from autocast the ops that a kernel itself calls.
    if [dtype for dtype, _ in unwatched] != [dtype for dtype, _ in results]:
        watched.remarks["undefined"] = "it has no reference, since autocast acts inside one of its ops"
    elif reads_unwritten_memory(arguments, results, unwatched):
        watched.remarks["undefined"] = "it reads memory that nothing wrote"
    return results, watched.remarks


def shadow_runs(
    arguments: list[Any], seeds: range, sources: list[int], numbers: list[int], kind: str = "noisy"
) -> list[Any]:
    """`sources` are the places of the arguments that are differentiated, and `numbers` those of Python numbers."""
    if kind == "eager":
        return [results_under(contextlib.nullcontext(), fresh_tensors(arguments))]
    if kind in ("float32", "unquantized"):
        return [results_under(Unrounded(drops_levels=kind == "unquantized"), fresh_tensors(arguments))]
    if kind == "wide":
        wide = [x.to(dispatch_modes.WIDER.get(x.dtype, x.dtype)) for x in fresh_tensors(arguments)]
        return [results_under(Wide(), wide)]

    def run(disturbance: Any) -> list[Any]:
        tensors = fresh_tensors(arguments)
        for at in sources if isinstance(disturbance, Noise) else ():
            if at not in numbers and Tensors().eps(tensors[at]):
                tensors[at] = disturbance.source(tensors[at], torch.finfo(tensors[at].dtype).tiny)
        return results_under((Decomposed if kind == "decomposed" else Disturbed)(disturbance), tensors)

    return runs_that_end(run, [disturbances(Tensors(), kind, seed) for seed in seeds])
