"""Runs in the fork server. The first function that is compiled as C also compiles the virtual machine."""

from fuzzer.targets.frameworks.pytensor.runtime.api import Mode, compile_function, pt

x = pt.vector()
compile_function([x], x + 1, mode=Mode("cvm", None))
