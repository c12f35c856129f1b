"""On a GPU, PyTorch by default trades precision for speed in ways that it documents. They are no bugs."""

import torch

torch.backends.cudnn.allow_tf32 = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
