"""JAX's dialect, which is the functions of jax.lax, and how they are run."""

from fuzzer.graph.graph import Node
from fuzzer.graph.native import NativeDialect
from fuzzer.graph.types import DTYPES
from fuzzer.targets.emit.lowering import number_text
from fuzzer.targets.framework import NativeSupport


class JaxDialect(NativeDialect):
    name = "jax"
    has_gradients = True
    symbols = frozenset(f"jnp.{dtype}" for dtype in DTYPES)

    def variants(self, node: Node) -> list[str]:
        """A dtype may be given by its name, but many dtypes show one bug."""
        return [word for word in super().variants(node) if word not in DTYPES]


DIALECT = JaxDialect()
NATIVE = NativeSupport(
    DIALECT,
    __package__,
    lambda call: DIALECT.expression(call.node, number_text),
    "jax.lax.exp(jax.lax.tanh(x))",
    has_catalogue=False,
)
