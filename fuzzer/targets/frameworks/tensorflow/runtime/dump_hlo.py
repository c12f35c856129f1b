"""Has XLA write down each program as it compiles it. To ask TensorFlow for one would compile it again."""

import os

os.environ["XLA_FLAGS"] = f"--xla_dump_to={os.environ['MISFUSE_SCRATCH']}/hlo {os.environ.get('XLA_FLAGS', '')}"
