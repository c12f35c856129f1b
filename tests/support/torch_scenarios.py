"""Scenarios as users write them. A test plants a fault in a mode through the variable PLANTED_FAULT."""

import os

import torch
import torch._functorch.config
import torch._inductor.config
from torch import nn


def planted(fault):
    return os.environ.get("PLANTED_FAULT") == fault


class Net(nn.Module):
    """The gradient of the first bias is zero in theory, and Adam makes a full step of its rounding."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Linear(8, 3)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x):
        is_late = any(map(planted, ("late_output", "late_gradient"))) and int(self.norm.num_batches_tracked) == 2
        h = self.first(x)
        if planted("rounding"):
            h = self.first(x * 3) / 3 + self.first.bias * (2 / 3)
        if planted("unused_draw"):
            torch.rand(5)
        h = self.dropout(self.norm(h).tanh()) * (1.01 if planted("scale") else 1)
        if is_late and planted("late_gradient"):
            h = h + 0.01 * (h - h.detach())
        return self.last(h) * (1.01 if is_late and planted("late_output") else 1)


def batches(count):
    return [(torch.randn(10, 6), torch.randint(0, 3, (10,))) for _ in range(count)]


def training(compile):
    model = Net()
    optimizer, fast, losses = torch.optim.AdamW(model.parameters(), 0.01), compile(model), []
    for x, labels in batches(3):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(fast(x), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return {"losses": losses, "weights": model.state_dict()}


def training_step():
    model = Net()
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)

    def step(x, labels):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        is_late = planted("late_step") and int(model.norm.num_batches_tracked) == 3
        optimizer.param_groups[0]["lr"] = 0.0105 if is_late else 0.01
        optimizer.step()
        optimizer.param_groups[0]["lr"] = 0.01  # so that only the weights show the fault
        return loss

    return step, batches(1)[0]


def whole_steps(compile):
    step = compile(training_step()[0])
    return [step(x, labels) for x, labels in batches(3)]


def with_dropout(compile):
    model = Net(dropout=0.25)
    fast = compile(model, dynamic=True)
    for _ in range(2):
        fast(torch.randn(10, 6)).square().sum().backward()


def decoding(compile):
    """Its map is chaotic, so a rounding error doubles in each step."""
    cache, state, seen = torch.zeros(30, 4), torch.rand(4), []

    @compile
    def decode(x, position):
        if not (planted("lost_write") and position == 20):
            cache[position] = x
        return 3.9 * x - 3.9 * x * x if planted("rounding") else 3.9 * x * (1 - x)

    @compile(dynamic=False)
    def scaled(x):
        return x if planted("alias") else x * 1

    for position in torch.arange(30):
        state = decode(state, position)
        seen.append(state)
    scaled(state).zero_()
    return {"states": torch.stack(seen), "cache": cache, "text": "other" if planted("text") else "done"}


def printing(compile):
    """Its text has every digit of a result whose rounding differs."""
    weight = torch.rand(50, requires_grad=True)
    loss = compile(lambda x: (x * 3 * weight / 3 if planted("rounding") else x * weight).sin())(torch.rand(50))
    return {"log": str(loss.tolist()), "loss": loss}


def with_own_updates(compile):
    model = Net()
    fast, parameters = compile(model), list(model.parameters())
    for x, labels in batches(3):
        gradients = torch.autograd.grad(nn.functional.cross_entropy(fast(x), labels), parameters)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.data -= 0.01 * gradient.sign()
    return parameters


def looked_up(table, index):
    return table[index.clamp(max=2) if planted("no_error") else index]


def catching(compile):
    lookup, table = compile(looked_up), torch.arange(3.0)
    found = lookup(table, torch.tensor([1]))
    try:
        lookup(table, torch.tensor([7]))
    except IndexError:
        return found, "refused"
    return found, "accepted"


def not_catching(compile):
    return compile(looked_up)(torch.arange(3.0), torch.tensor([7]))


def swallowing(compile):
    def doubled(x):
        if planted("error") and len(x) == 2:
            raise ValueError("planted")
        return x * 2

    fast = compile(doubled)
    for size in (1, 2, 3):
        try:
            fast(torch.ones(size))
        except ValueError:
            continue


def stale_guard(compile):
    """Dynamo takes the result for a constant, so only the second call is wrong, and in the first stage already."""
    scales = [2.0]

    @torch.compiler.assume_constant_result
    def scale():
        return scales[0]

    fast = compile(lambda x: x * scale())
    fast(torch.ones(2))
    scales[0] = 3.0
    return fast(torch.ones(2))


def dropped_effect(compile):
    """Dynamo keeps the op. AOTAutograd drops it, since nothing uses its result."""
    logged = []

    @torch.library.custom_op("scenarios::log", mutates_args=())
    def log(x: torch.Tensor) -> torch.Tensor:
        logged.append("called")
        return x.clone()

    log.register_fake(torch.empty_like)
    compile(lambda x: (log(x), x * 2)[1])(torch.zeros(2))
    return logged


def growing(compile):
    """Two compiles are enough only if the size becomes symbolic once it has changed."""
    fast = compile(lambda x: x + 1, backend="no_such_backend", mode="max-autotune")
    with torch._dynamo.config.patch(recompile_limit=2):
        return [fast(torch.ones(size)) for size in (2, 3, 4, 5)]


def reading_the_settings(compile):
    compile(lambda x: x + 1)(torch.ones(2))
    has_own_tag = bool(torch.compiler.config.cache_key_tag)
    return f"{torch._inductor.config.fx_graph_cache} {torch._functorch.config.enable_autograd_cache} {has_own_tag}"


def past_the_recompile_limit(compile):
    fast = compile(lambda x, name: x + len(name))
    with torch._dynamo.config.patch(recompile_limit=1):
        return [fast(torch.ones(2), name) for name in ("a", "bb")]


def never_compiling(compile):
    compile(torch.sin)
    return torch.ones(2).sin()


def broken(compile):
    return compile(torch.sin)(torch.ones(2)) + torch.ones(3)
