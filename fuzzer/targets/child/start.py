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
    main()
