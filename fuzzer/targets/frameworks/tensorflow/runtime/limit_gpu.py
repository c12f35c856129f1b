"""Holds a runner to its share of a GPU's memory."""

import tensorflow as tf

from fuzzer.targets.child.provided import MEBIBYTES, SHARE

for gpu in tf.config.list_physical_devices("GPU"):
    tf.config.set_logical_device_configuration(gpu, [tf.config.LogicalDeviceConfiguration(SHARE * MEBIBYTES)])
