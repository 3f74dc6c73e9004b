"""Writes tests/fixtures/models: a tiny model of each family, and what transformers makes of it.

Beside each model are reference.safetensors (grad/NAME, trained/NAME, logits) and expected.json.
"""

import dataclasses
import json
import random
import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from trainer import IGNORED, Row, collate, mean_loss, train
from transformers import AutoConfig, AutoModelForCausalLM, TrainingArguments, get_scheduler

FIXTURES = Path(__file__).parents[1] / "fixtures" / "models"
VOCAB = 53
GRADIENT_ROWS, BF16_BATCH = 8, 2
SHORT_PROMPT, LONG_PROMPT = 29, 4200
LOGIT_ROWS = 6

# 22 rows make five whole steps and a short one, so ten steps also cross into a second epoch.
TEN_STEPS = {
    "max_steps": 10,
    "per_device_train_batch_size": 2,
    "gradient_accumulation_steps": 2,
    "learning_rate": 3e-3,
    "lr_scheduler_type": "cosine",
    "warmup_steps": 2,
    "weight_decay": 0.3,
    "adam_beta2": 0.95,
    "max_grad_norm": 1.5,
}


@dataclasses.dataclass
class Family:
    model_type: str
    dtype: torch.dtype
    sizes: tuple[int, int, int, int, int]  # width, MLP width, heads, KV heads, head size
    extra: dict[str, Any]
    shard_size: str = "1GB"


def llama3_rope(factor: float) -> dict[str, Any]:
    return {
        "rope_type": "llama3",
        "factor": factor,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    }


TIED = {"tie_word_embeddings": True}
FAMILIES = {
    "llama2": Family("llama", torch.float16, (18, 29, 3, 3, 6), {"pad_token_id": 0}),
    "llama3": Family("llama", torch.float32, (14, 19, 2, 1, 8), {
        "rope_theta": 5e5, "attention_bias": True, "mlp_bias": True}),
    "llama3.1": Family("llama", torch.bfloat16, (24, 40, 2, 1, 16), {
        "rope_theta": 5e5, "rope_scaling": llama3_rope(8)}, shard_size="8KB"),
    "llama3.2": Family("llama", torch.bfloat16, (20, 27, 2, 1, 16), {
        "rope_parameters": {"rope_theta": 5e5, **llama3_rope(32)}, **TIED}),
    "smollm2": Family("llama", torch.bfloat16, (24, 24, 3, 1, 8), {
        "rope_theta": 1e5, "pad_token_id": 2, **TIED}),
    "mistral": Family("mistral", torch.bfloat16, (16, 35, 2, 1, 24), {"sliding_window": 11}),
    "qwen2": Family("qwen2", torch.bfloat16, (20, 23, 2, 1, 10), {
        "use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}),
    "qwen2.5": Family("qwen2", torch.bfloat16, (16, 31, 2, 2, 8), {
        "rope_theta": 1e6, **TIED, "rope_scaling": {
            "type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}}),
    "qwen3": Family("qwen3", torch.bfloat16, (22, 33, 4, 2, 8), {"rope_theta": 1e6, **TIED}),
}  # fmt: skip

SCHEDULES: list[tuple[str, dict[str, Any]]] = [
    ("linear", {}),
    ("cosine", {}),
    ("cosine", {"num_cycles": 1.5}),
    ("cosine_with_restarts", {"num_cycles": 2}),
    ("cosine_with_min_lr", {"min_lr_rate": 0.1}),
    ("cosine_with_min_lr", {"min_lr": 0.003}),
    ("polynomial", {"power": 2, "lr_end": 0.001}),
    ("constant", {}),
    ("constant_with_warmup", {}),
    ("inverse_sqrt", {}),
    ("inverse_sqrt", {"timescale": 7}),
]


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value) + "\n")


def make_rows(name: str, lengths: list[int]) -> list[Row]:
    draw = random.Random(name)
    rows = []
    for length in lengths:
        ids = [int(VOCAB * draw.random() ** 2) for _ in range(length)]
        prompt = draw.randint(1, length - 1)
        rows.append({"input_ids": ids, "labels": [IGNORED] * prompt + ids[prompt:]})
    lines = [json.dumps(row, separators=(",", ":")) + "\n" for row in rows]
    (FIXTURES / f"{name}.jsonl").write_text("".join(lines))
    return rows


def write_model(folder: Path, family: Family) -> None:
    keys = ["hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads"]
    config = {
        "model_type": family.model_type,
        "vocab_size": VOCAB,
        "num_hidden_layers": 2,
        **dict(zip([*keys, "head_dim"], family.sizes, strict=True)),
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-5,
        "bos_token_id": 1,
        "eos_token_id": 2,
        **family.extra,
    }
    folder.mkdir()
    write_json(folder / "config.json", config)
    torch.manual_seed(sum(folder.name.encode()))
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
    for name, weight in model.named_parameters():
        torch.nn.init.normal_(weight, mean=float("norm" in name), std=0.2)
    model.to(family.dtype).save_pretrained(folder, max_shard_size=family.shard_size)
    write_json(folder / "config.json", config)  # as given, not as this transformers spells it
    (folder / "generation_config.json").unlink()


def load(folder: Path, dtype: torch.dtype = torch.float32) -> Any:
    return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)


def gradients(model: Any, rows: list[Row]) -> tuple[float, dict[str, torch.Tensor]]:
    loss = model(**collate(rows)).loss
    loss.backward()
    return loss.item(), {n: w.grad.float() for n, w in model.named_parameters() if w.requires_grad}


def last_logits(model: Any, length: int) -> torch.Tensor:
    ids = torch.tensor([[(i * i // 7 + i) % VOCAB for i in range(length)]])
    with torch.no_grad():
        logits: torch.Tensor = model(ids).logits[0, -LOGIT_ROWS:]
    return logits.clone()


def bf16_errors(folder: Path, rows: list[Row]) -> dict[str, float]:
    """PyTorch's own, as root mean squares over batches: a bias has too few values for one batch
    to say how large its error is."""
    squares: dict[str, list[float]] = {}
    for first in range(0, len(rows), BF16_BATCH):
        batch = rows[first : first + BF16_BATCH]
        loss, grads = gradients(load(folder), batch)
        rough_loss, rough = gradients(load(folder, torch.bfloat16), batch)
        errors = {n: ((rough[n] - grad).norm() / grad.norm()).item() for n, grad in grads.items()}
        for name, error in (errors | {"loss": rough_loss - loss}).items():
            squares.setdefault(name, []).append(error**2)
    return {name: (sum(values) / len(values)) ** 0.5 for name, values in squares.items()}


def write_reference(folder: Path, rows: list[Row], held_out: list[Row]) -> None:
    model = load(folder)
    loss, grads = gradients(model, rows[:GRADIENT_ROWS])
    expected = {
        "loss": loss,
        "eval_loss": mean_loss(model, held_out),
        "bf16_errors": bf16_errors(folder, rows),
    }
    tensors = {f"grad/{name}": grad for name, grad in grads.items()}
    tensors["logits/short"] = last_logits(model, SHORT_PROMPT)
    tensors["logits/long"] = last_logits(model, LONG_PROMPT)

    model = load(folder)
    expected["steps"] = train(model, rows, TEN_STEPS)
    expected["trained_eval_loss"] = mean_loss(model, held_out)
    tensors |= {f"trained/{name}": weight.detach() for name, weight in model.named_parameters()}
    save_file(tensors, folder / "reference.safetensors")
    write_json(folder / "expected.json", expected)


def schedule(kind: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.01)
    scheduler = get_scheduler(kind, optimizer, 3, 17, dict(kwargs))
    rates = []
    for _ in range(17):
        rates.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    return {"type": kind, "kwargs": kwargs, "rates": rates}


def trainer_defaults() -> dict[str, Any]:
    fields = dataclasses.fields(TrainingArguments)
    return {f.name: [] if f.default is dataclasses.MISSING else f.default for f in fields}


def main() -> None:
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir()
    lengths = [9, 70, 2, 17, 33, 5, 21, 12, 3, 14, 26, 8, 19, 4, 11, 6, 23, 7, 16, 10, 13, 5]
    rows, held_out = make_rows("train", lengths), make_rows("validation", [13, 40, 3, 22, 7, 9, 18])
    write_json(FIXTURES / "ten_steps.json", TEN_STEPS)
    write_json(FIXTURES / "schedules.json", {"cases": [schedule(*case) for case in SCHEDULES]})
    write_json(FIXTURES / "trainer_defaults.json", trainer_defaults())
    for name, family in FAMILIES.items():
        write_model(FIXTURES / name, family)
        write_reference(FIXTURES / name, rows, held_out)


if __name__ == "__main__":
    main()
