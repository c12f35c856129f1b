"""How PyTorch runs programs with objects, and the kinds of object that only it has."""

from fuzzer.targets.frameworks.torch.objects import modules, tensors
from fuzzer.targets.objects.support import ObjectSupport

OBJECTS = ObjectSupport(
    roll="torch.roll",
    own_kinds=(*modules.KINDS, *tensors.KINDS),
    model_class=("torch.nn.Module", "forward"),
    graph_break="torch._dynamo.graph_break()",
    is_traced="torch.compiler.is_compiling()",
)
