"""Trains on the CPU with transformers' Trainer, and prints a line of JSON after each step.

The flags that it shares with finetune mean the same. All else is Trainer's default: SDPA, clipping
and fused AdamW.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_callback import PrinterCallback


class PrintSteps(TrainerCallback):
    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if "loss" in kwargs["logs"]:
            print(json.dumps({"step": state.global_step, **kwargs["logs"]}), flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model_name_or_path", required=True)
    parser.add_argument("--train_file", type=Path, required=True, help="equally long input_ids")
    parser.add_argument("--output_dir", required=True)
    parser.add_argument("--per_device_train_batch_size", type=int, required=True)
    parser.add_argument("--max_steps", type=int, required=True)
    parser.add_argument("--precision", choices=["fp32", "autocast", "bf16"], required=True)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--lora_r", type=int, help="adapts every linear layer but the head")
    return parser.parse_args()


def load_model(args: argparse.Namespace) -> Any:
    dtype = torch.bfloat16 if args.precision == "bf16" else torch.float32
    model = AutoModelForCausalLM.from_pretrained(args.model_name_or_path, dtype=dtype)
    model.config.use_cache = False
    if not args.lora_r:
        return model
    from peft import LoraConfig, get_peft_model

    lora = LoraConfig(r=args.lora_r, target_modules="all-linear", task_type="CAUSAL_LM")
    return get_peft_model(model, lora, autocast_adapter_dtype=args.precision != "bf16")


def main() -> None:
    args = parse_arguments()
    rows = [json.loads(line)["input_ids"] for line in args.train_file.read_text().splitlines()]
    trainer = Trainer(
        model=load_model(args),
        args=TrainingArguments(
            output_dir=args.output_dir,
            per_device_train_batch_size=args.per_device_train_batch_size,
            max_steps=args.max_steps,
            bf16=args.precision == "autocast",
            torch_compile=args.compile,
            use_cpu=True,
            train_sampling_strategy="sequential",
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        ),
        train_dataset=[{"input_ids": ids, "labels": ids} for ids in rows],
        callbacks=[PrintSteps()],
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()


if __name__ == "__main__":
    main()
