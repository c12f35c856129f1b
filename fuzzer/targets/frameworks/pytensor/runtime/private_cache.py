"""Runs before the import. The usual folder of compiled modules grows for ever, and all processes share its lock."""

import os

for variable in {"PYTENSOR_FLAGS", "THEANO_FLAGS"} & os.environ.keys():
    os.environ[variable] += ",base_compiledir=" + os.environ["MISFUSE_SCRATCH"]
