"""Puts MXNet into its legacy API."""

from typing import Any

import mxnet as mx

mx.npx.reset_np()
new_array = mx.nd.array


def round_half_even(F: Any, x: Any) -> Any:
    low = F.floor(x)
    return F.where(x - low == 0.5, 2 * F.floor(low / 2 + 0.5), F.round(x))
