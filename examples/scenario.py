"""Five steps of training, as a scenario: misfuse replay examples/scenario.py:training -t torch:inductor"""

import torch
from torch import nn


def training(compile):
    model = nn.Sequential(nn.Linear(16, 32), nn.BatchNorm1d(32), nn.GELU(), nn.Dropout(0.1), nn.Linear(32, 4))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    fast, losses = compile(model), []
    for _ in range(5):
        x, labels = torch.randn(8, 16), torch.randint(0, 4, (8,))
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(fast(x), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return {"losses": losses, "weights": model.state_dict()}
