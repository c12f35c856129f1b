"""Puts MXNet into its NumPy API."""

import mxnet as mx

mx.npx.set_np()
new_array = mx.np.array
