"""Shrink passes. Each is one function that yields candidates, for the shrinker to try."""

from collections.abc import Callable, Iterator

from fuzzer.graph.graph import Graph
from mutators.shrink import autograd, details, indices, objects, shapes, structure, transforms

Pass = Callable[[Graph], Iterator[Graph]]

# Those that remove the most come first, since every trial of an expensive mode costs a compile.
PASSES: tuple[Pass, ...] = (
    structure.fewer_calls,
    structure.fewer_outputs,
    structure.fewer_results,
    autograd.fewer_backwards,
    structure.inlined_bodies,
    structure.halves,
    structure.fragments,
    transforms.narrower_transforms,
    structure.earlier_gradients,
    structure.cuts,
    structure.bypasses,
    transforms.unrolled_transforms,
    details.plainer_ops,
    details.literal_numbers,
    details.fewer_arguments,
    indices.distinct_indices,
    shapes.smaller_sizes,
    shapes.fewer_axes,
    details.plainer_attributes,
    details.plainer_dtypes,
    details.plainer_values,
)
OBJECT_PASSES: tuple[Pass, ...] = (
    objects.fewer_objects,
    objects.fewer_steps,
    objects.fewer_statements,
    objects.plainer_kinds,
    objects.plainer_keywords,
)


def passes_for(graph: Graph) -> tuple[Pass, ...]:
    return OBJECT_PASSES if graph.objects else PASSES
