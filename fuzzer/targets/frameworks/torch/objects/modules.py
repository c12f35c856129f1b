"""Modules: their attributes, parameters, buffers and submodules, and the containers of those."""

from fuzzer.graph.objects.kinds.instances import ATTRIBUTES, INSTANCE_DICT
from fuzzer.graph.objects.record import Kind, actions

_LAYER = """
        class Shift(torch.nn.Module):
            def __init__(self, shift):
                super().__init__()
                self.shift = shift
            def forward(self, t):
                return t + self.shift if self.training else t - self.shift
            def extra_repr(self):
                return f"{self.shift}, {self.training}"
"""
_MODULE = Kind(
    name="module",
    about="a module's attributes",
    variable="net",
    new="Scale()",
    shown='{name: value for name, value in vars($o).items() if name in ("scale", "shift", "extra", "training")}',
    definitions="""
        class Scale(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.scale, self.shift = 2, 3
            def forward(self, t):
                return t * self.scale if self.training else t + self.shift
    """,
    table=ATTRIBUTES
    | INSTANCE_DICT
    | actions("""
        common  tensor   call      call          $o($x)
        common  tensor   forward   forward       $o.forward($x)
        common  number   training  training      $o.training
        common  write    training  eval          $o.eval()
        common  write    training  toggle        $o.train(not $o.training)
        common  write    forward   patch_forward $o.forward = lambda t: t + $v
        rare    write    forward   unpatch       vars($o).pop("forward", None)
        common  write    hook      add_hook      $o.register_forward_hook(lambda module, ts, t: t + $v)
    """),
    weight=6,
    is_common=True,
)
_WEIGHTS = Kind(
    name="module_tensors",
    about="a module's parameters and buffers",
    variable="norm",
    new="Norm()",
    shown='(dict($o.state_dict()), list($o._buffers), vars($o).get("extra"), $o.weight.requires_grad)',
    definitions="""
        class Norm(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.ones(1), requires_grad=False)
                self.register_parameter("bias", None)
                self.register_buffer("mean", torch.ones(1))
            def forward(self, t):
                return t * self.weight + (self.mean if self.bias is None else self.bias)
    """,
    table=actions("""
        common  tensor   call      call          $o($x)
        common  tensor   attribute mean          $x + $o.mean
        common  tensor   optional  extra         $x + getattr($o, "extra", 0)
        common  tensor   listing   parameters    $x + sum($o.parameters())
        common  tensor   listing   buffers       $x + sum($o.buffers())
        common  value    listing   names         [name for name, _ in $o.named_buffers()]
        rare    value    state     state_names   list($o.state_dict())
        rare    tensor   functional with_other   torch.func.functional_call($o, {"mean": $x}, $x)
        common  write    in-place  raise_mean    $o.mean += 1
        common  write    in-place  update_mean   $o.mean.mul_(0.5).add_($x[:1])
        common  write    attribute set_mean      $o.mean = $x[:1] + $v
        common  write    data      set_data      $o.weight.data = torch.full((1,), $v.0)
        common  write    data      fill_data     $o.weight.data.fill_($v)
        common  write    parameter set_bias      $o.bias = torch.nn.Parameter(torch.full((1,), $v.0), False)
        common  write    parameter drop_bias     $o.bias = None
        common  write    tying     tie           $o.bias = $o.weight
        common  write    register  register      $o.__dict__.pop("extra", None); $o.register_buffer("extra", $x + $v)
        rare    write    register  register_unsaved $o.register_buffer("mean", $x[:1] + $v, persistent=False)
        common  write    growth    set_extra     $o.extra = $x + $v
        rare    write    removal   delete        if hasattr($o, "extra"): del $o.extra
        rare    write    shadow    shadow_mean   vars($o)["mean"] = torch.full((1,), $v.0)
        rare    write    registry  set_in_buffers $o._buffers["mean"] = $x[:1] + $v
        common  write    state     load          $o.load_state_dict({"weight": torch.full((1,), $v.0)}, strict=False)
        common  write    metadata  to_double     $o.double()
        common  write    metadata  unfreeze      $o.requires_grad_(not $o.weight.requires_grad)
    """),
    weight=6,
    is_common=True,
)
_CHILDREN = Kind(
    name="submodules",
    about="a module's submodules",
    variable="parent",
    new="Parent()",
    shown='($o, vars($o).get("first"))',
    definitions=f"""{_LAYER}
        class Parent(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.first, self.second = Shift(1), torch.nn.ReLU()
            def forward(self, t):
                return self.second(self.first(t))
    """,
    table=actions("""
        common  tensor   attribute call          $o($x)
        common  tensor   attribute first         $o.first($x)
        common  tensor   optional  extra         getattr($o, "extra", abs)($x)
        common  tensor   listing   children      functools.reduce(lambda t, child: child(t) * 2, $o.children(), $x)
        common  value    listing   names         [name for name, _ in $o.named_modules()]
        common  number   type      is_shift      isinstance($o.second, Shift)
        rare    tensor   lookup    by_name       $o.get_submodule("first")($x)
        common  write    attribute replace       $o.first = Shift($v)
        common  write    attribute to_identity   $o.second = torch.nn.Identity()
        common  write    attribute swap          $o.first, $o.second = $o.second, $o.first
        common  write    sharing   share         $o.second = $o.first
        common  write    child     set_shift     $o.first.shift = $v
        common  write    training  eval          $o.eval()
        common  write    training  eval_child    $o.first.eval()
        common  write    growth    add           $o.add_module("extra", Shift($v))
        rare    write    removal   delete        if hasattr($o, "extra"): del $o.extra
        rare    write    order     reinsert      child = $o.first; del $o.first; $o.first = child
        rare    write    registry  set_in_modules $o._modules["first"] = Shift($v)
        rare    write    shadow    shadow        vars($o)["first"] = Shift($v)
        common  write    forward   patch_forward $o.second.forward = lambda t: t * $v
        rare    write    new-class change_class  $o.second.__class__ = torch.nn.Identity
        rare    write    apply     apply         $o.apply(lambda module: setattr(module, "shift", $v))
    """),
    weight=5,
    is_common=True,
)
_LIST = Kind(
    name="module_list",
    about="a ModuleList",
    variable="layers",
    new="torch.nn.ModuleList([Shift(1), torch.nn.ReLU(), Shift(2)])",
    definitions=_LAYER,
    table=actions("""
        common  tensor   order     each          functools.reduce(lambda t, layer: layer(t) * 2, $o, $x)
        common  tensor   item      first         $o[0]($x)
        common  tensor   item      last          $o[-1]($x)
        common  tensor   slice     sliced        $o[1:][0]($x)
        common  number   size      len           len($o)
        common  write    growth    append        $o.append(Shift($v))
        common  write    growth    insert        $o.insert(0, Shift($v))
        rare    write    in-place  add           $o += $o[:1]
        common  write    item      set           $o[0] = Shift($v)
        common  write    item      swap          $o[0], $o[1] = $o[1], $o[0]
        common  write    removal   delete        del $o[0]
        common  write    child     set_shift     $o[-1].shift = $v
        common  write    training  eval          $o.eval()
    """),
    weight=2.5,
    is_common=True,
)
_SEQUENTIAL = _LIST.special(
    "sequential",
    "a Sequential",
    "torch.nn.Sequential(Shift(1), torch.nn.ReLU(), Shift(2))",
    2,
    is_common=True,
    table=_LIST.table | actions("common tensor call call $o($x)"),
)
_DICT = Kind(
    name="module_dict",
    about="a ModuleDict",
    variable="heads",
    new='torch.nn.ModuleDict({"a": Shift(1), "b": Shift(2)})',
    definitions=_LAYER,
    table=actions("""
        common  tensor   order     each          functools.reduce(lambda t, head: head(t) * 2, $o.values(), $x)
        common  tensor   item      item          $o["b"]($x)
        common  number   search    contains      "c" in $o
        common  value    order     keys          list($o)
        common  write    item      set           $o["b"] = Shift($v)
        common  write    growth    set_new       $o["c"] = Shift($v)
        rare    write    growth    update        $o.update({"c": Shift($v)})
        rare    write    order     reinsert      $o["a"] = $o.pop("a")
        rare    write    removal   delete        if "c" in $o: del $o["c"]
    """),
    weight=1.5,
    is_common=True,
)
_STOCK_LAYERS = Kind(
    name="stock_layers",
    about="PyTorch's own layers",
    variable="stock",
    new="torch.nn.Sequential(torch.nn.LeakyReLU(0.5), torch.nn.Dropout(1.0), torch.nn.Hardtanh(-9, 9)).eval()",
    shown="($o, [layer.training for layer in $o])",
    table=actions("""
        common  tensor   call      call          $o($x - 2)
        common  write    training  train         $o.train(not $o.training)
        common  write    attribute set_rate      $o[1].p = 1.0 - $o[1].p
        common  write    attribute set_slope     $o[0].negative_slope = $v.0
        common  write    attribute set_limit     $o[2].max_val = $v
        rare    write    in-place  set_in_place  $o[0].inplace = True
    """),
    weight=1,
    is_common=True,
)

KINDS = (_MODULE, _WEIGHTS, _CHILDREN, _LIST, _SEQUENTIAL, _DICT, _STOCK_LAYERS)
