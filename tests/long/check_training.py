"""Trains the real SmolLM2 on real chats beside Trainer, and loads the result in transformers.

FINETUNE names the binary (default ./finetune) and SHARED the public data (default ../shared).
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

REFERENCE = Path(__file__).parents[1] / "reference"
sys.path.insert(0, str(REFERENCE))
from real_tokenizers import HUB_MODELS, SHARED, transformers_4
from trainer import IGNORED, Row, mean_loss, read_jsonl, train

BINARY = os.environ.get("FINETUNE", "./finetune")
MODEL = HUB_MODELS["smollm2"]
CHATS = SHARED / "data/chat/dolly_2k_chat.jsonl"
HELD_OUT = 24
MAX_LENGTH = 256
SETTINGS = {
    "max_steps": 50,
    "per_device_train_batch_size": 2,
    "learning_rate": 1e-4,
    "warmup_steps": 5,
    "weight_decay": 0.01,
}

LOSS_IN_TRANSFORMERS_4 = """
import json, sys, torch, transformers
assert transformers.__version__.startswith("4.")
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
total = count = 0
for row in json.load(sys.stdin):
    targets = sum(label >= 0 for label in row["labels"][1:])
    total += targets * model(**{k: torch.tensor([v]) for k, v in row.items()}).loss.item()
    count += targets
print(total / count)
"""


def finetune(*arguments: Any) -> list[Any]:
    command = [BINARY, *map(str, arguments), "--json", "--device", "cpu", "--no-bf16"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def expect_near(what: str, got: float, want: float, tolerance: float) -> None:
    print(f"{what}: {got:.7g} beside {want:.7g}, {abs(got - want):.2g} apart")
    assert abs(got - want) <= tolerance, what


def encode(tokenizer: Any, chat: dict[str, Any]) -> Row:
    """These chats end with their only reply. The newline after its turn end is no target."""
    *question, _ = messages = chat["messages"]
    ids = tokenizer.apply_chat_template(messages)["input_ids"]
    prompt = len(tokenizer.apply_chat_template(question, add_generation_prompt=True)["input_ids"])
    labels = [IGNORED] * prompt + ids[prompt:-1] + [IGNORED]
    return {"input_ids": ids[:MAX_LENGTH], "labels": labels[:MAX_LENGTH]}


def load(name: str | Path) -> Any:
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


def check_real_model(scratch: Path) -> None:
    tokenizer, chats = AutoTokenizer.from_pretrained(MODEL), read_jsonl(CHATS)
    rows = [row for chat in chats if max((row := encode(tokenizer, chat))["labels"]) >= 0]
    held_out = scratch / "held_out.jsonl"
    held_out.write_text("".join(json.dumps(row) + "\n" for row in rows[-HELD_OUT:]))
    run = scratch / "run"
    *lines, results = finetune(
        *(f"--{key}={value}" for key, value in SETTINGS.items()),
        *("--model_name_or_path", MODEL, "--train_file", CHATS, "--validation_file", held_out),
        *("--max_seq_length", MAX_LENGTH, "--no-shuffle", "--logging_steps", 1),
        *("--eval_on_start", "--save_strategy", "no", "--output_dir", run),
    )

    ours = [line["loss"] for line in lines if "loss" in line]
    theirs = [line["loss"] for line in train(load(MODEL), rows, SETTINGS)]
    worst = max(zip(ours, theirs, strict=True), key=lambda pair: abs(pair[0] - pair[1]))
    expect_near(f"the worst of {len(ours)} steps' losses", *worst, 1e-3)

    before, after = lines[0]["eval_loss"], results["eval_loss"]
    print(f"held-out loss: {before:.4f} before, {after:.4f} after")
    assert after < before
    expect_near("in transformers 5", mean_loss(load(run), rows[-HELD_OUT:]), after, 1e-4)
    in_4 = subprocess.run(
        [sys.executable, "-c", LOSS_IN_TRANSFORMERS_4, str(run)],
        input=json.dumps(rows[-HELD_OUT:]),
        env=os.environ | {"PYTHONPATH": str(transformers_4())},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    expect_near("in transformers 4", float(in_4.stdout), after, 1e-4)


def check_base_model_stops(scratch: Path) -> None:
    """Pitfall M6: a model that has just learned a template stops in transformers' generate."""
    fixtures, base, run = REFERENCE.parent / "fixtures", scratch / "base", scratch / "chat"
    model = load(fixtures / "models/llama3.2")
    tokenizer = AutoTokenizer.from_pretrained(fixtures / "chat/base")
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained(base)
    tokenizer.save_pretrained(base)
    question, reply = {"role": "user", "content": "hi"}, {"role": "assistant", "content": "yo"}
    (scratch / "chat.jsonl").write_text(json.dumps({"messages": [question, reply]}))
    finetune(
        *("--model_name_or_path", base, "--train_file", scratch / "chat.jsonl"),
        *("--chat_template", "chatml", "--max_steps", 100, "--learning_rate", 0.01),
        *("--output_dir", run),
    )
    tokenizer = AutoTokenizer.from_pretrained(run)
    prompt = tokenizer.apply_chat_template(
        [question], add_generation_prompt=True, return_tensors="pt"
    )
    answer = load(run).generate(**prompt, max_new_tokens=20)[0, prompt["input_ids"].shape[1] :]
    print("a base model's answer:", tokenizer.decode(answer))
    assert tokenizer.decode(answer) == "yo<|im_end|>"


def main() -> int:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        check_base_model_stops(Path(scratch))
        if not CHATS.exists():
            print(f"skipped: {CHATS} is absent")
            return 77
        check_real_model(Path(scratch))
    return 0


if __name__ == "__main__":
    sys.exit(main())
