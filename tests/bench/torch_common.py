"""What the PyTorch peers share: a model's sizes, rotary positions and the device."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor


@dataclass(frozen=True)
class Sizes:
    width: int
    mlp_width: int
    vocab: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    tied: bool


def read_sizes(path: Path) -> Sizes:
    config = json.loads(path.read_text())
    heads = config["num_attention_heads"]
    return Sizes(
        width=config["hidden_size"],
        mlp_width=config["intermediate_size"],
        vocab=config["vocab_size"],
        layers=config["num_hidden_layers"],
        heads=heads,
        kv_heads=config.get("num_key_value_heads", heads),
        head_dim=config.get("head_dim", config["hidden_size"] // heads),
        tied=config.get("tie_word_embeddings", False),
    )


def rotary_tables(length: int, head_dim: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Cosines and signed sines, shaped for (rows, length, heads, head_dim)."""
    angles = torch.arange(length)[:, None, None] * 1e4 ** -torch.linspace(0, 1, head_dim // 2)
    cos, sin = angles.cos().to(dtype), angles.sin().to(dtype)
    return torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return x * cos + torch.cat([high, low], -1) * sin


def use_device(device: str) -> str:
    """Makes it the default for new tensors, and describes it."""
    torch.set_default_device(device)
    name = (
        torch.cuda.get_device_name() if device == "cuda" else f"{torch.get_num_threads()} threads"
    )
    return f"PyTorch {torch.__version__} on {device} ({name})"


def synchronize(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()
