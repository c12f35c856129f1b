"""TensorFlow accepts any name for an optimizer, but gives back only those that it knows."""

import tensorflow as tf


def require_optimizer(name: str) -> None:
    tf.config.optimizer.set_experimental_options({name: False})
    if name not in tf.config.optimizer.get_experimental_options():
        raise LookupError(f"Grappler has no option {name}")
