"""Real architectures, made small and left untrained. benchmarks/pieces.py cuts them into pieces."""

import torch
import transformers

TEXT = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 4}


def built(config, **inputs):
    return transformers.AutoModel.from_config(config).eval(), inputs


def tokens():
    mask = torch.ones(2, 12, dtype=torch.int64)
    mask[0, 9:] = 0
    return {"input_ids": torch.randint(64, (2, 12)), "attention_mask": mask}


def bert():
    return built(transformers.BertConfig(**TEXT, max_position_embeddings=16), **tokens())


def llama():
    return built(transformers.LlamaConfig(**TEXT, num_key_value_heads=2), **tokens(), use_cache=False)


def resnet():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    return built(config, pixel_values=torch.randn(2, 3, 32, 32))


def convnext():
    config = transformers.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1])
    return built(config, pixel_values=torch.randn(2, 3, 32, 32))


def swin():
    config = transformers.SwinConfig(image_size=32, embed_dim=8, depths=[2], num_heads=[2], window_size=4)
    return built(config, pixel_values=torch.randn(1, 3, 32, 32))
