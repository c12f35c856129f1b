"""The models of benchmarks/own_models.py. As a script, it compiles and runs the one that is named, as a user would."""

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
    with torch.no_grad():
        torch.compile(model)(**inputs) if isinstance(inputs, dict) else torch.compile(model)(inputs)
