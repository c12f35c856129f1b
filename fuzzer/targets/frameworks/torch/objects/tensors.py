"""Tensors that are kept between calls, the objects that hold them, and PyTorch's global switches."""

from fuzzer.graph.objects.record import MADE_BY_CALLER, Kind, actions

_TENSOR = Kind(
    name="tensor",
    about="a tensor that is kept between calls",
    variable="kept",
    new="torch.ones(3)",
    shown='($o, $o.grad, getattr($o, "extra", None))',
    table=actions("""
        common  tensor   value     value         $x + $o.sum()
        common  number   shape     size          $o.shape[0]
        common  number   shape     rank          $o.dim()
        common  value    dtype     dtype         $o.dtype
        common  number   flag      needs_grad    $o.requires_grad
        common  tensor   grad      grad          $x if $o.grad is None else $x + $o.grad.sum()
        common  number   optional  extra         getattr($o, "extra", 0)
        common  number   optional  has_extra     hasattr($o, "extra")
        rare    number   item      item          $o.sum().item()
        common  write    in-place  add           $o += 1
        common  write    in-place  set_item      $o[0] = $v
        common  write    value     grow          $o = torch.cat([$o.flatten(), $x])
        common  write    data      set_data      $o.data = torch.full_like($o, $v)
        rare    write    data      add_to_data   $o.data += 1
        common  write    grad      set_grad      $o.grad = torch.full_like($o, $v)
        common  write    grad      drop_grad     $o.grad = None
        rare    write    grad      add_to_grad   if $o.grad is not None: $o.grad += 1
        common  write    attribute set_extra     $o.extra = $v
        rare    write    removal   delete        if hasattr($o, "extra"): del $o.extra
        rare    write    metadata  unsqueeze     $o.grad = None; $o.unsqueeze_(0)
        rare    write    metadata  to_double     $o.grad = None; $o.data = $o.data.double()
    """),
    weight=4,
    is_common=True,
)
_CACHE = Kind(
    name="tensor_cache",
    about="a cache of tensors",
    variable="cache",
    new='{"keys": [torch.ones(1)], "last": None}',
    table=actions("""
        common  tensor   list      joined        $x + torch.cat($o["keys"]).sum()
        common  number   list      length        len($o["keys"])
        common  tensor   item      newest        $x + $o["keys"][-1].sum()
        common  tensor   optional  last          $x if $o["last"] is None else $x + $o["last"].sum()
        rare    number   identity  are_one       $o["last"] is $o["keys"][-1]
        common  value    identity  keys          $o["keys"]
        common  write    growth    append        $o["keys"].append($x + $v)
        common  write    growth    keep_input    $o["keys"].append($x)
        common  write    item      extend_last   $o["keys"][-1] = torch.cat([$o["keys"][-1], $x])
        common  write    in-place  raise_last    $o["keys"][-1] += 1
        common  write    optional  set_last      $o["last"] = $x * 2
        common  write    optional  forget        $o["last"] = None
        common  write    sharing   share         $o["last"] = $o["keys"][-1]
        rare    write    view      keep_view     $o["last"] = $o["keys"][-1][:1]
        common  write    removal   crop          $o["keys"] = $o["keys"][-1:]
        rare    write    order     reverse       $o["keys"].reverse()
        rare    write    checkpoint in_checkpoint recomputed(lambda t: $o.update(last=t + $v) or t * 2, $x)
    """),
    definitions="""
        def recomputed(body, t):
            return torch.utils.checkpoint.checkpoint(body, t, use_reentrant=False)
    """,
    weight=4,
    is_common=True,
)
_ARRAY = Kind(
    name="numpy_array",
    about="a NumPy array",
    variable="array",
    new="np.ones(3, np.float32)",
    table=actions("""
        common  tensor   value     value         $x + torch.from_numpy($o).sum()
        common  number   shape     len           len($o)
        rare    number   item      first         float($o[0])
        common  write    item      set_item      $o[0] = $v
        common  write    in-place  add           $o += 1
        rare    write    in-place  fill          $o.fill($v)
        rare    write    value     grow          $o = np.concatenate([$o, $o[:1]])
    """),
    weight=0.8,
    is_common=True,
)
_OPTIMIZER = Kind(
    name="optimizer",
    about="an optimizer",
    variable="optimizer",
    new="new_optimizer()",
    shown='[(group["lr"], group["params"], group["params"][0].grad) for group in $o.param_groups]',
    definitions="""
        def new_optimizer():
            weight = torch.ones(1)
            weight.grad = torch.ones(1)
            return torch.optim.SGD([weight], lr=0.5, momentum=0.5)
    """,
    table=actions("""
        common  number   group     rate          $o.param_groups[0]["lr"]
        common  tensor   weight    weight        $x + $o.param_groups[0]["params"][0]
        common  write    group     set_rate      $o.param_groups[0]["lr"] = $v.0
        common  write    step      step          $o.step()
        common  write    grad      zero_grad     $o.zero_grad()
        common  write    grad      set_grad      $o.param_groups[0]["params"][0].grad = torch.full((1,), $v.0)
        rare    write    state     forget        $o.state.clear()
    """),
    weight=0.6,
    is_common=True,
    holders=MADE_BY_CALLER,
)
_FUNCTION = Kind(
    name="autograd_function",
    about="an autograd.Function",
    variable="Scaled",
    new="new_autograd_function()",
    shown="($o.scale, $o.seen)",
    definitions="""
        TRACKED = torch.zeros(1, requires_grad=True)
        def new_autograd_function():
            class Scaled(torch.autograd.Function):
                scale, seen = 2, []
                @staticmethod
                def forward(ctx, t, note):
                    ctx.save_for_backward(t)
                    Scaled.seen.extend(note)
                    return t * Scaled.scale
                @staticmethod
                def backward(ctx, grad):
                    return grad, None
            return Scaled
    """,
    table=actions("""
        common  tensor   call      apply         $o.apply($x, ())
        common  tensor   tracked   apply_tracked $o.apply($x + TRACKED, ()).detach()
        rare    tensor!  noting    apply_and_note $o.apply($x + TRACKED, (1,)).detach()
        common  write    attribute set           $o.scale = $v
        rare    write    method    patch_forward $o.forward = staticmethod(lambda ctx, t, note: t + $v)
    """),
    weight=0.8,
    holders=MADE_BY_CALLER,
)
_SWITCHES = Kind(
    name="global_switches",
    about="PyTorch's global switches",
    variable="library",
    new="torch",
    shown="($o.is_grad_enabled(), $o.get_default_dtype())",
    reset="torch.set_grad_enabled(True); torch.set_default_dtype(torch.float32)",
    table=actions("""
        common  number   grad      grad_mode     $o.is_grad_enabled()
        common  value    dtype     default_dtype $o.get_default_dtype()
        common  value    dtype     new_tensor    $o.ones(1)
        common  write    grad      toggle_grad   $o.set_grad_enabled(not $o.is_grad_enabled())
        rare    write    undone    in_no_grad    with $o.no_grad(): $o.set_grad_enabled(False)
        rare    write    dtype     set_dtype     $o.set_default_dtype($o.float64)
    """),
    weight=0.6,
    is_common=True,
    holders=("global",),
)

KINDS = (_TENSOR, _CACHE, _ARRAY, _OPTIMIZER, _FUNCTION, _SWITCHES)
