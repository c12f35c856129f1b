"""Programs without a fault, for benchmarks/sound_programs.py. The architectures are real, but small and untrained."""

import torch
import transformers as hf
from torch import nn

STEPS = 5
TEXT = {"vocab_size": 96, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}


def tokens():
    mask = torch.ones(2, 12, dtype=torch.int64)
    mask[0, 9:] = 0
    ids = torch.randint(3, 96, (2, 12))
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


def images():
    return {"pixel_values": torch.randn(4, 3, 32, 32), "labels": torch.randint(10, (4,))}


class MixerBlock(nn.Module):
    """As in timm, with a layer scale and stochastic depth."""

    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(24), nn.LayerNorm(24)
        self.tokens = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))
        self.channels = nn.Sequential(nn.Linear(24, 48), nn.SiLU(), nn.Linear(48, 24))
        self.gamma = nn.Parameter(torch.full((24,), 0.1))

    def dropped(self, x):
        return x * x.new_empty(len(x), 1, 1).bernoulli_(0.9).div_(0.9) if self.training else x

    def forward(self, x):
        x = x + self.dropped(self.tokens(self.norm1(x).mT).mT)
        return x + self.dropped(self.gamma * self.channels(self.norm2(x)))


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.blocks = nn.Conv2d(3, 24, 8, 8), nn.Sequential(MixerBlock(), MixerBlock())
        self.head = nn.Linear(24, 10)

    def forward(self, pixel_values, labels):
        logits = self.head(self.blocks(self.stem(pixel_values).flatten(2).mT).mean(1))
        return {"logits": logits, "loss": nn.functional.cross_entropy(logits, labels, label_smoothing=0.1)}


def classifier(config):
    config.num_labels = 10
    return hf.AutoModelForImageClassification.from_config(config)


def vit():
    sizes = {name: size for name, size in TEXT.items() if name != "vocab_size"}
    return classifier(hf.ViTConfig(**sizes, image_size=32, patch_size=8))


def t5():
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4}
    return hf.T5ForConditionalGeneration(hf.T5Config(vocab_size=96, decoder_start_token_id=0, **sizes))


def gpt2():
    config = hf.GPT2Config(vocab_size=96, n_embd=32, n_layer=2, n_head=4, n_positions=32)
    return hf.GPT2LMHeadModel(config)


def mixtral():
    config = hf.MixtralConfig(**{**TEXT, "num_hidden_layers": 1}, num_key_value_heads=2, num_local_experts=4)
    return hf.MixtralForCausalLM(config)


def regnet():
    return classifier(hf.RegNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], groups_width=8))


def swin():
    return classifier(hf.SwinConfig(image_size=32, embed_dim=8, depths=[2], num_heads=[2], window_size=4))


ARCHITECTURES = {
    "bert": (lambda: hf.BertForMaskedLM(hf.BertConfig(**TEXT, max_position_embeddings=16)), tokens),
    "llama": (lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**TEXT, num_key_value_heads=2)), tokens),
    "gpt2": (gpt2, tokens),
    "t5": (t5, tokens),
    "mixtral": (mixtral, tokens),
    "vit": (vit, images),
    "resnet": (lambda: classifier(hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])), images),
    "regnet": (regnet, images),
    "convnext": (lambda: classifier(hf.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1])), images),
    "swin": (swin, images),
    "mixer": (Mixer, images),
}


def autocast(enabled):
    return torch.autocast("cpu", torch.bfloat16, enabled)


def inference(name):
    def case():
        build, batch = ARCHITECTURES[name]
        return build().eval(), batch()

    return case


def autocast_inference(name):
    def case(compile):
        build, batch = ARCHITECTURES[name]
        model = compile(build().eval())
        with torch.no_grad(), autocast(True):
            return [model(**batch()) for _ in range(2)]

    return case


def training(name, optimizer_of, *, in_autocast=False):
    def case(compile):
        build, batch = ARCHITECTURES[name]
        model = build().train()
        step, optimizer, losses = compile(model), optimizer_of(model.parameters()), []
        for _ in range(STEPS):
            with autocast(in_autocast):
                loss = step(**batch())["loss"]
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
        return {"losses": losses, "weights": model.state_dict()}

    return case


def adamw(parameters):
    return torch.optim.AdamW(parameters, 1e-3)


def sgd(parameters):
    return torch.optim.SGD(parameters, 0.05, momentum=0.9)


PROGRAMS = {
    **{f"{name}_inference": inference(name) for name in ["bert", "llama", "t5", "mixtral", "vit", "regnet", "swin"]},
    **{
        f"{name}_autocast": autocast_inference(name) for name in ["bert", "llama", "gpt2", "resnet", "convnext", "swin"]
    },
    **{f"{name}_training": training(name, adamw) for name in ["bert", "llama", "gpt2", "mixer"]},
    **{f"{name}_training": training(name, sgd) for name in ["resnet", "convnext"]},
    **{f"{name}_autocast_training": training(name, adamw, in_autocast=True) for name in ["bert", "llama", "vit"]},
    **{f"{name}_autocast_training": training(name, sgd, in_autocast=True) for name in ["resnet", "regnet", "mixer"]},
}
globals().update(PROGRAMS)

if __name__ == "__main__":
    print(*PROGRAMS)
