"""Holds a runner to its share of a GPU's memory."""

import tensorflow as tf


def limit(mebibytes: float) -> None:
    for gpu in tf.config.list_physical_devices("GPU"):
        tf.config.set_logical_device_configuration(gpu, [tf.config.LogicalDeviceConfiguration(mebibytes)])
