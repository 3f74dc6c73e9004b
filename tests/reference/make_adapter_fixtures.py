"""Writes tests/fixtures/adapters: LoRA adapters for the tiny models, and what PEFT makes of them.

Each folder is as PEFT saves it, with the files of make_model_fixtures.py beside it. Run it from the
project's root, so that each names its base by a relative path.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from make_format_fixture import bnb
from make_model_fixtures import GRADIENT_ROWS, TEN_STEPS, load, write_json
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import save_file
from trainer import collate, mean_loss, read_jsonl, train

MODELS, FIXTURES = Path("tests/fixtures/models"), Path("tests/fixtures/adapters")
SOME = {"target_modules": ["k_proj", "v_proj", "up_proj"]}
ALL = {"target_modules": "all-linear"}

# name: base model, LoraConfig, whether NF4's scales are quantised too (None without NF4)
CASES: dict[str, tuple[str, dict[str, Any], bool | None]] = {
    "all-linear": ("llama3", ALL | {"r": 3, "lora_alpha": 5}, None),
    "saved-modules": ("qwen3", SOME | {
        "r": 2, "use_rslora": True, "modules_to_save": ["lm_head", "q_norm"]}, None),
    "tied-tokens": ("smollm2", SOME | {
        "r": 8, "trainable_token_indices": [5, 1], "layers_to_transform": [1]}, None),
    "untied-tokens": ("mistral", SOME | {
        "r": 1, "trainable_token_indices": {"embed_tokens": [0, 3], "lm_head": [0, 3]}}, None),
    "nf4": ("qwen2", ALL | {"r": 2}, False),
    "nf4-nested": ("llama3.1", SOME | {"r": 2}, True),
}  # fmt: skip


def load_base(name: str, nested: bool | None) -> Any:
    model = load(MODELS / name)
    for module in model.model.layers.modules():
        if nested is not None and isinstance(module, torch.nn.Linear):
            packed = bnb.functional.quantize_4bit(
                module.weight.data, blocksize=64, quant_type="nf4", compress_statistics=nested
            )
            module.weight.data = bnb.functional.dequantize_4bit(*packed).view_as(module.weight)
    return model


def stored_name(name: str) -> str:
    for part in ["base_model.model.", ".modules_to_save", ".default"]:
        name = name.replace(part, "")
    return name


def trained_tensors(model: Any) -> dict[str, Any]:
    return {stored_name(name): w for name, w in model.named_parameters() if w.requires_grad}


def write_case(folder: Path, base: str, options: dict[str, Any], nested: bool | None) -> None:
    rows, held_out = read_jsonl(MODELS / "train.jsonl"), read_jsonl(MODELS / "validation.jsonl")
    torch.manual_seed(sum(folder.name.encode()))
    fresh = get_peft_model(load_base(base, nested), LoraConfig(task_type="CAUSAL_LM", **options))
    for weight in trained_tensors(fresh).values():
        weight.data += 0.1 * torch.randn_like(weight)
    fresh.save_pretrained(str(folder), save_embedding_layers=False)
    (folder / "README.md").unlink()
    config = json.loads((folder / "adapter_config.json").read_text())
    write_json(
        folder / "adapter_config.json",
        config | {"target_modules": sorted(config["target_modules"])},
    )

    def adapted() -> Any:
        return PeftModel.from_pretrained(load_base(base, nested), folder, is_trainable=True)

    model = adapted()
    loss = model(**collate(rows[:GRADIENT_ROWS])).loss
    loss.backward()
    expected = {"loss": loss.item(), "eval_loss": mean_loss(model, held_out)}
    tensors = {f"grad/{name}": weight.grad for name, weight in trained_tensors(model).items()}
    model = adapted()
    expected["steps"] = train(model, rows, TEN_STEPS)
    tensors |= {f"trained/{name}": w.detach() for name, w in trained_tensors(model).items()}
    save_file(tensors, folder / "reference.safetensors")
    write_json(folder / "expected.json", expected)


def main() -> None:
    shutil.rmtree(FIXTURES, ignore_errors=True)
    for name, case in CASES.items():
        write_case(FIXTURES / name, *case)


if __name__ == "__main__":
    main()
