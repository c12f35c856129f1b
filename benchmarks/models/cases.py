"""The models of benchmarks/own_models.py.

As a script, it compiles and runs the one that is named, as a user would. With `gradients` after the name, it then does
so again with a backward pass.
"""

import sys

import torch
from torch import nn


def resnet():
    from transformers import AutoModelForImageClassification

    return AutoModelForImageClassification.from_pretrained("microsoft/resnet-50"), torch.randn(1, 3, 224, 224)


def gpt2():
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    return model, {"input_ids": torch.randint(50257, (1, 16)), "use_cache": False}


def smollm():
    """It returns its cache, as it does by default."""
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.bfloat16)
    return model, {"input_ids": torch.randint(49152, (1, 16))}


def smollm_with_fault():
    """Once compiled, the attention of one of its 30 layers gives 5% too much."""

    def scaled(_module, _inputs, returned):
        return (returned[0] * 1.05, *returned[1:]) if torch.compiler.is_compiling() else returned

    model, inputs = smollm()
    model.model.layers[17].self_attn.register_forward_hook(scaled)
    return model, inputs


def warm_up():
    return nn.Tanh(), torch.randn(64)


class Block(nn.Module):
    def __init__(self, axis):
        super().__init__()
        self.axis, self.norm, self.other_norm = axis, nn.LayerNorm(64), nn.LayerNorm(64)
        self.q, self.k, self.v, self.out = (nn.Linear(64, 64) for _ in range(4))
        self.mlp = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64))

    def forward(self, x):
        h = self.norm(x)
        q, k, v = (layer(h).reshape(2, 16, 4, 16).permute(0, 2, 1, 3) for layer in (self.q, self.k, self.v))
        mixed = torch.softmax(q @ k.transpose(-2, -1) / 4.0, dim=self.axis) @ v
        x = x + self.out(mixed.permute(0, 2, 1, 3).reshape(2, 16, 64))
        return x + self.mlp(self.other_norm(x))


def hidden_bug():
    """Its sixth block takes its softmax over the queries, and PyTorch 2.13.0's Inductor fuses that as if over keys."""
    blocks = (Block(-2 if at == 5 else -1) for at in range(10))
    return nn.Sequential(*blocks).eval(), torch.randn(2, 16, 64)


if __name__ == "__main__":
    torch.manual_seed(0)
    model, inputs = globals()[sys.argv[1]]()
    args, kwargs = ((), inputs) if isinstance(inputs, dict) else ((inputs,), {})
    compiled = torch.compile(model)
    with torch.no_grad():
        compiled(*args, **kwargs)
    if sys.argv[2:] == ["gradients"]:
        compiled(*args, **kwargs).logits.sum().backward()
