"""Writes tests/fixtures/kernels/bitsandbytes.safetensors, which holds NF4 and the 8-bit moments to
bitsandbytes. Everything is stored as F32 or BF16 matrices; tests/kernels/test_formats.c reads it.
"""

import ctypes
import os
from pathlib import Path
from unittest import mock

import torch
from safetensors.torch import save_file

os.environ.update(HF_HUB_OFFLINE="1", TORCHDYNAMO_DISABLE="1")
# Without its native library, bitsandbytes runs its PyTorch code, which takes the nearest code as
# its CUDA kernels do. The native CPU code only comes close, through a table.
with mock.patch.object(ctypes.cdll, "LoadLibrary", side_effect=OSError):
    import bitsandbytes as bnb

__all__ = ["bnb"]  # for other scripts that need it loaded this way

FIXTURE = Path(__file__).parents[1] / "fixtures/kernels/bitsandbytes.safetensors"

stored: dict[str, torch.Tensor] = {}


def store(name: str, value: torch.Tensor, dtype: torch.dtype = torch.float32) -> None:
    stored[name] = torch.atleast_2d(value.detach()).to(dtype).contiguous().clone()


def nf4() -> None:
    """An odd count, a ragged second group, a block of zeros and an outlier."""
    weight = (torch.randn(131, 129) * torch.rand(131, 1) * 0.05).bfloat16()
    weight[3] = 0
    weight[70, 5] = -1.5
    store("nf4.weight", weight, torch.bfloat16)
    for name, double in (("single", False), ("double", True)):
        codes, state = bnb.functional.quantize_4bit(
            weight, blocksize=64, quant_type="nf4", compress_statistics=double
        )
        store(f"nf4.{name}.scales", state.absmax)
        store(f"nf4.{name}.values", bnb.functional.dequantize_4bit(codes, state), torch.bfloat16)
    store("nf4.codes", codes.flatten(), torch.bfloat16)
    store("nf4.levels", state.code)
    store("nf4.groups", state.state2.absmax)
    store("nf4.mean", state.offset)


def adamw() -> None:
    """Each block's largest m is positive, where our signed scale is bitsandbytes' absmax."""
    weight = torch.randn(600).requires_grad_()
    store("adamw.start", weight)
    grads = (torch.rand(4, 600) + 0.5) * torch.randn(600).sign() * 10 ** (-2.5 * torch.rand(600))
    grads[:, ::256] = 2
    optimizer = bnb.optim.AdamW8bit(
        [weight], lr=0.1, betas=(0.9, 0.99), eps=1e-8, weight_decay=0.1, min_8bit_size=1
    )
    for grad in grads:
        weight.grad = grad.clone()
        optimizer.step()
    state = optimizer.state[weight]
    store("adamw.grads", grads)
    store("adamw.weight", weight)
    for name, number in (("m", 1), ("v", 2)):
        store(f"adamw.{name}", state[f"state{number}"])
        store(f"adamw.{name}_scales", state[f"absmax{number}"])
        store(f"adamw.{name}_map", state[f"qmap{number}"])


if __name__ == "__main__":
    torch.manual_seed(0)
    nf4()
    adamw()
    save_file(stored, FIXTURE, {"bitsandbytes": bnb.__version__})
