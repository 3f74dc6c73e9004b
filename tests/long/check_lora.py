"""PEFT loads the adapters that finetune trains, and agrees with them and their merged models."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch
from checks import finetune, run
from peft import AutoPeftModelForCausalLM
from sources import SMOLLM2
from trainer import mean_loss
from transformers import AutoModelForCausalLM, AutoTokenizer

FIXTURES = Path(__file__).parents[1] / "fixtures"
CHATS = Path(__file__).parents[2] / "demo/validation.jsonl"
FLAGS = ["--use_peft", "--max_steps", 4, "--per_device_train_batch_size", 2, "--max_seq_length", 96]
FLAGS += ["--learning_rate", 2e-3, "--no-bf16", "--device", "cpu"]


def with_tokenizer(scratch: Path, family: str) -> Path:
    """A tiny base model whose tokenizer has no chat markers."""
    model = AutoModelForCausalLM.from_pretrained(FIXTURES / "models" / family)
    tokenizer = AutoTokenizer.from_pretrained(FIXTURES / "chat/base")
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained(scratch / "base")
    tokenizer.save_pretrained(scratch / "base")
    return scratch / "base"


def check(base: str, flags: list[Any], scratch: Path) -> str:
    chats, adapter = CHATS, scratch / "adapter"
    if base != SMOLLM2:
        base, chats = str(with_tokenizer(scratch, base)), scratch / "chats.jsonl"
        turns = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "yo"}]
        chats.write_text(json.dumps({"messages": turns}))
        flags = [*flags, "--chat_template", "chatml"]
    words = [*FLAGS, *flags, "--model_name_or_path", base, "--train_file", chats]
    ours = finetune("train", *words, "--validation_file", chats, "--output_dir", adapter)[-1]
    finetune("export", "--model_name_or_path", adapter, "--save_dtype", "float32")
    rows = finetune("data", *words)

    peft: Any = AutoPeftModelForCausalLM.from_pretrained(adapter, dtype=torch.float32)
    loss = mean_loss(peft, rows)
    assert abs(loss - ours["eval_loss"]) < 1e-4, f"PEFT's loss is {loss}, ours {ours['eval_loss']}"
    ids = torch.tensor([rows[0]["input_ids"]])
    with torch.no_grad():
        want = peft(ids).logits
        got = AutoModelForCausalLM.from_pretrained(adapter / "merged")(ids).logits
        with peft.disable_adapter():
            learned = (peft(ids).logits - want).norm() / want.norm()
    error = (got - want).norm() / want.norm()
    assert error < 1e-4 < learned / 10, f"merged logits are off by {error}, the base's by {learned}"
    return f"losses {abs(loss - ours['eval_loss']):.1g} apart, merged logits {error:.1g}"


CASES: dict[str, tuple[str, list[Any]]] = {
    "new markers, tied": ("smollm2", []),
    "new markers, untied": ("mistral", ["--use_rslora"]),
    "saved tables": ("qwen3", ["--lora_modules_to_save", "embed_tokens", "lm_head", "norm"]),
    "real model": (SMOLLM2, ["--lora_target_modules", "all-linear"]),
}

if __name__ == "__main__":
    sys.exit(run((name, partial(check, *case)) for name, case in CASES.items()))
