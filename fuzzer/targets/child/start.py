"""The script that a framework's interpreter is started with."""

import os
import sys

if __name__ == "__main__":
    # misfuse is on the path only while this package loads, so that nothing beside it can hide the framework's modules.
    root = os.path.abspath(os.path.join(os.path.realpath(__file__), *[os.pardir] * 4))
    users_own = [entry for entry in sys.path if entry != os.path.dirname(os.path.realpath(__file__))]
    sys.path[:] = [root, *users_own]
    from fuzzer.targets.child.server import main

    sys.path[:] = users_own
    # A user's model may import a `fuzzer.py` of its own. What is loaded of this package works on without its name.
    for name in [name for name in sys.modules if name.partition(".")[0] == "fuzzer"]:
        del sys.modules[name]
    main()
