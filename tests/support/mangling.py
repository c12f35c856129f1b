"""Near misses of valid text, for the parsers that we wrote."""

import re
from contextlib import suppress
from random import Random

from cluster.settings.config import read_config
from cluster.settings.flags import parse_duration
from cluster.settings.model import Settings
from corpus.triage.known_issues import read_known_issues
from fuzzer.errors import InputError
from fuzzer.graph.ops import OPS
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.patches.hunks import read_patch
from fuzzer.targets.target import parse_targets
from mutators.generate.draft import Options
from mutators.generate.generator import generate
from tests.support.helpers import ROOT

ODD = [
    *re.split(" ", "() [] {} , ... None True -1 0 1 2 1e400 1.5 nan -inf 1j 99999999999999999999 10**30 '' b'' * **"),
    *re.split(" ", "= : ; @ - ~ not x0 v0 s_[1:] torch.float32 torch.add onnx.Add scalar(1) lambda:0 [[1]] (1,) ((),)"),
    *re.split(" ", 'x0[0] x0.T *x0 **x0 ( ) [ ] "float32" "bool" # {a=1} 1979-05-27 -0'),
    *['"\\u0000"', '"\\ud800"', "\n", "\0", " ", "(0, 10**30)"],
]
X = 'x0 = input((3,), "float32", seed=1)\n'
NATIVE = [
    X + "v0 = torch.add(x0, 1, alpha=2)  # -> float32[3]\ntorch.Tensor.mul_(v0, x0)\noutput(v0)",
    X + "v0, v1 = torch.sort(x0, dim=-1)  # -> float32[3], int64[3]\nv2 = x0[v1]  # -> float32[3]\noutput(v2)",
    X + "n = scalar(2)\nv0 = x0 * n  # -> float32[3]\noutput(v0)\nagain(n=scalar(3))",
    X + "v0 = onnx.Elu(x0, alpha=2.0)  # -> float32[3]\noutput(v0)",
]
BODIES = [
    X + "def f(a):\n v0 = -a\n v0 *= x0\n return v0, a\nv1, v2 = checkpoint(f, x0)\noutput(v1, grad(v2, x0))",
    X + 's = state((3,), "float32", seed=2)\ndef f(a):\n return a * x0\ns -= grad(f, s, dy=x0)\noutput(s)\n'
    'overwrite(s=input((3,), "float32", seed=3))\nagain()',
]
PATCH = "diff --git a/m.py b/m.py\n--- a/m.py\n+++ b/m.py\n@@ -1,3 +1,3 @@ def f():\n a = 1\n-b = 2\n+b = 3\n c = 4\n"
KNOWN = (
    '[[issue]]\nbucket = "b01234567"\nframework = "torch"\nverdict = "error"\nmodes = ["eager"]\nincidental = ["v0"]\n'
)
KNOWN += "graph = '''\nx0 = input((2,), \"int8\", seed=1)\nv0 = -x0\noutput(v0)'''"


def mangled(rng, text):
    tokens = re.findall(r'"[^"\n]*"|\w+|.|\n', text)
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        at = rng.choice([at for at, token in enumerate(tokens) if token != " "] or [0])
        other = rng.choice(rng.choice([ODD, ODD, tokens or ODD, list(OPS)]))
        tokens[at : at + rng.choice((0, 1, 1, 1, 3))] = rng.choice([[other], [other], [other, ","], []])
    return "".join(tokens)


def _graph(text, _path):
    parse(to_text(parse(text)))


def _file(read):
    def reading(text, path):
        path.write_text(text)
        read(path)

    return reading


def _settings(path):
    values = read_config(path)
    Settings.checked(**{"seed": 0, **{key: value for key, value in values.items() if key not in ("corpus", "from")}})


# For each: what makes a valid text, and what reads one.
PARSERS = {
    "graph": (
        lambda rng: to_text(generate(rng, Options(max_ops=3, calls=2, max_elements=12, families=("grown",)))),
        _graph,
    ),
    "native": (lambda rng: rng.choice(NATIVE), _graph),
    "bodies": (lambda rng: rng.choice(BODIES), _graph),
    "settings": (lambda _: re.sub("#.*", "", (ROOT / "examples/campaign.toml").read_text()), _file(_settings)),
    "known": (lambda _: KNOWN, _file(read_known_issues)),
    "patch": (lambda _: PATCH, _file(read_patch)),
    "target": (lambda _: "torch==2.9.1:inductor,export,jax@mine", lambda text, _: parse_targets([text])),
    "duration": (lambda _: "1 h 30.5 min", lambda text, _: parse_duration(text)),
}


def tracebacks(parser, seed, count, path):
    """Each text that raises anything but an InputError, with that error."""
    (make, read), rng = PARSERS[parser], Random(seed)
    valid = (make(rng) for _ in range(count // 20))
    for text in (mangled(rng, one) for one in valid for _ in range(20)):
        try:
            with suppress(InputError):
                read(text, path)
        except Exception as error:
            yield text, error
