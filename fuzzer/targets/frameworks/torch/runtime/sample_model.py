"""The model that `misfuse doctor --device` checks. Each of its layers has kernels of its own on a GPU."""

from typing import Any

import torch
from torch import nn


class Sample(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.pixels = nn.Sequential(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.GELU())
        self.words, self.positions = nn.Embedding(10, 8), nn.Embedding(4, 8)
        self.norm, self.head = nn.LayerNorm(8), nn.Linear(8, 3)

    def forward(self, image: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        patches = self.pixels(image).flatten(2).transpose(1, 2)[:, None]
        queries = self.words(tokens) + self.positions(torch.arange(tokens.shape[1], device=tokens.device))
        attended = nn.functional.scaled_dot_product_attention(queries[:, None], patches, patches)
        return self.head(self.norm(attended[:, 0] + queries))


def case() -> Any:
    return Sample(), (torch.randn(2, 3, 6, 6), torch.randint(10, (2, 4)))
