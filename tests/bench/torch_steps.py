"""Trains a Llama with random weights in plain PyTorch, and prints a line of metrics per step.

It uses SDPA, fused projections, clipping and fused AdamW. The modes:
  mixed     fp32 weights under bf16 autocast, the precision that finetune trains in
  compiled  the same, with each block and the loss under torch.compile
  bf16      weights, gradients and moments in bf16: less work, and small updates are lost
"""

import argparse
import json
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_common import Sizes, read_sizes, rotary_tables, rotate, use_device


class Block(nn.Module):
    def __init__(self, s: Sizes) -> None:
        super().__init__()
        self.head_dim, self.head_counts = s.head_dim, [s.heads, s.kv_heads, s.kv_heads]
        self.attention_norm, self.mlp_norm = nn.RMSNorm(s.width, 1e-5), nn.RMSNorm(s.width, 1e-5)
        self.qkv = nn.Linear(s.width, sum(self.head_counts) * s.head_dim, bias=False)
        self.out = nn.Linear(s.heads * s.head_dim, s.width, bias=False)
        self.gate_up = nn.Linear(s.width, 2 * s.mlp_width, bias=False)
        self.down = nn.Linear(s.mlp_width, s.width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        heads = self.qkv(self.attention_norm(x)).unflatten(-1, (-1, self.head_dim))
        q, k, v = heads.split(self.head_counts, dim=2)
        q, k, v = (t.transpose(1, 2) for t in (rotate(q, cos, sin), rotate(k, cos, sin), v))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, dim=-1)
        x = x + self.down(F.silu(gate) * up)
        return x


class Loss(nn.Module):
    def __init__(self, s: Sizes) -> None:
        super().__init__()
        self.norm, self.head = nn.RMSNorm(s.width, 1e-5), nn.Linear(s.width, s.vocab, bias=False)

    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        targets = F.pad(ids[:, 1:], (0, 1), value=-100)
        return F.cross_entropy(self.head(self.norm(x)).flatten(0, 1).float(), targets.flatten())


class Llama(nn.Module):
    def __init__(self, s: Sizes, length: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(s.vocab, s.width)
        self.blocks = nn.ModuleList(Block(s) for _ in range(s.layers))
        self.loss = Loss(s)
        self.rotary = rotary_tables(length, s.head_dim, torch.bfloat16)
        if s.tied:
            self.loss.head.weight = self.embedding.weight
        for weight in self.parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.02)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.embedding(ids)
        for block in self.blocks:
            x = block(x, *self.rotary)
        loss: Tensor = self.loss(x, ids)
        return loss


def train(model: Llama, batches: list[Tensor], device: str, autocast: bool) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, weight_decay=0, fused=True)
    for step, ids in enumerate(batches, start=1):
        start = time.perf_counter()
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            loss = model(ids)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        metrics = {"step": step, "loss": loss.item()}  # waits for the device
        metrics["tokens_per_second"] = ids.numel() / (time.perf_counter() - start)
        print(json.dumps(metrics), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("config", type=Path, help="a model's config.json")
    parser.add_argument("train_file", type=Path, help="JSONL rows of input_ids, equally long")
    parser.add_argument("rows", type=int, help="per step")
    parser.add_argument("mode", choices=["mixed", "compiled", "bf16"])
    args = parser.parse_args()

    print(f"{use_device(args.device)}, {args.mode}", flush=True)
    lines = args.train_file.read_text().splitlines()
    ids = torch.tensor([json.loads(line)["input_ids"] for line in lines])
    model = Llama(read_sizes(args.config), ids.shape[1])
    torch.set_default_device(None)  # It intercepts every call, which would slow the steps.
    if args.mode == "bf16":
        model.bfloat16()
    if args.mode == "compiled":
        for unit in (*model.blocks, model.loss):
            unit.compile()
    train(model, list(torch.split(ids, args.rows)), args.device, autocast=args.mode != "bf16")
    if args.device == "cuda":
        print(f"peak memory: {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB")


if __name__ == "__main__":
    main()
