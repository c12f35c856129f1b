"""NumExpr as a misfuse target. Each variable of `model` holds the text of an expression."""

from misfuse.plugin import Call, Framework, Lowering, Mode, Unsupported, numpy_constant

HELPERS = """
def to_tensor(dtype, array):
    return np.array(array, dtype)


def to_numpy(tensor):
    return tensor.dtype.name, tensor


def bind(arrays, array):
    name = "a%d" % len(arrays)
    arrays[name] = array
    return name


def evaluator(optimization):
    def compiled(*arguments):
        arrays = {}
        texts = model(arrays, *[bind(arrays, one) for one in arguments])
        return [numexpr.evaluate(text, arrays, optimization=optimization) for text in texts]

    return compiled
"""


def expression(name: str, text: str) -> Lowering:
    def emit(call: Call) -> str:
        if call.result.size == 0:
            raise Unsupported("this example leaves out empty arrays")
        return f'"{text}".format({", ".join(call.args)})'

    return Lowering(name, emit, operator=False)


OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "greater": ">"}

FRAMEWORK = Framework(
    name="numexpr",
    about="NumExpr",
    module="numexpr",
    tested_version="2.10.2",
    requirements=lambda version, _device: [f"numexpr=={version}"],
    imports="import numexpr\nimport numpy as np",
    helpers=HELPERS,
    table={
        **{op: expression(symbol, f"({{}} {symbol} {{}})") for op, symbol in OPERATORS.items()},
        **{op: expression(op, f"{op}({{}})") for op in ("sin", "cos", "exp", "log", "sqrt", "tanh", "copy")},
        "where": expression("where", "where({}, {}, {})"),
    },
    constant=lambda call: f"bind(arrays, {numpy_constant(call)})",
    scalar=lambda text, dtype: f'bind(arrays, np.array({text}, "{dtype}"))',
    takes_number=lambda _value, _dtype: False,
    context=("arrays",),
    modes=(
        Mode("plain", "optimizations off", 'return evaluator("none")', devices=("cpu",)),
        Mode("aggressive", "all optimizations", 'return evaluator("aggressive")', devices=("cpu",)),
    ),
    lacks={
        **dict.fromkeys(("int8", "uint8", "int16", "float16", "bfloat16"), "it widens these"),
        "grad": "it has no gradients",
    },
)
