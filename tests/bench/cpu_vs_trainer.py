"""Trains one model on the CPU with finetune and with transformers' Trainer, and prints the ratios.

Each mode is a process of its own, on the same rows of random ids with every token a target. This
script clocks the lines that they print after each step, so neither side reports its own speed.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

LORA_RANK = "16"

# Stops glibc from returning each large tensor to the kernel and faulting it in again.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


@dataclass(frozen=True)
class Mode:
    flags: str
    peak: str  # the instructions whose peak it is held to
    environment: dict[str, str] = field(default_factory=dict)


MODES = {
    "finetune": Mode("", "best"),
    "finetune-avx512": Mode("--cpu_isa avx512", "avx512"),
    "finetune-avx2": Mode("--cpu_isa avx2", "avx2"),
    "trainer-fp32": Mode("--precision fp32", "fp32"),
    "trainer-autocast": Mode("--precision autocast", "best"),
    "trainer-bf16": Mode("--precision bf16", "best"),
    "trainer-bf16-malloc": Mode("--precision bf16", "best", KEEP_MEMORY),
    "trainer-bf16-compiled-malloc": Mode("--precision bf16 --compile", "best", KEEP_MEMORY),
}


@dataclass(frozen=True)
class Result:
    rates: list[float]  # tokens/s of each timed step
    peak_gib: float
    first_loss: float
    stolen: float  # the share of the timed steps that a hypervisor gave to others

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)


def is_ours(name: str) -> bool:
    return name.startswith("finetune")


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def flops_per_token(config: dict[str, int], length: int) -> int:
    """Of the products, forward and backward, with no masked scores and no recomputation."""
    width, heads = config["hidden_size"], config["num_attention_heads"]
    head_dim = config.get("head_dim", width // heads)
    projections = 2 * (heads + config.get("num_key_value_heads", heads)) * head_dim * width
    block = projections + 3 * config["intermediate_size"] * width + heads * head_dim * length
    return 6 * (config["num_hidden_layers"] * block + config["vocab_size"] * width)


def measure_peaks(program: str) -> dict[str, float]:
    """GFLOP/s by level. `best` is left out beside a matrix unit, which is not measured."""
    peaks: dict[str, float] = json.loads(output_of(program))
    if "avx2" in peaks:
        peaks["fp32"] = peaks.get("avx512", peaks["avx2"])
        if "amx_bf16" not in Path("/proc/cpuinfo").read_text():
            peaks["best"] = max(peaks["fp32"], peaks.get("avx512bf16", 0))
    return peaks


def stolen_seconds() -> float:
    """So far, for the average core that this process may use."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    ticks = sum(int(fields[8]) for fields in lines if fields[0] in cores)
    return ticks / os.sysconf("SC_CLK_TCK") / len(cores)


def write_rows(path: Path, count: int, length: int, vocab: int) -> None:
    generator = random.Random(0)
    rows = ({"input_ids": generator.choices(range(vocab), k=length)} for _ in range(count))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def command_of(name: str, args: argparse.Namespace, model: str, folder: Path) -> list[str]:
    flags = ["--model_name_or_path", model, "--train_file", str(folder / "rows.jsonl")]
    flags += ["--output_dir", str(folder / name), "--max_steps", str(args.warmup + args.steps)]
    flags += ["--per_device_train_batch_size", str(args.rows), *MODES[name].flags.split()]
    if args.lora:
        flags += ["--lora_r", LORA_RANK]
    if not is_ours(name):
        return [sys.executable, str(Path(__file__).with_name("trainer_steps.py")), *flags]
    if args.lora:
        flags += ["--use_peft", "--lora_dropout", "0", "--lora_target_modules", "all-linear"]
    flags += ["--device", "cpu", "--max_seq_length", str(args.length), "--no-shuffle", "--json"]
    flags += ["--logging_steps", "1", "--save_strategy", "no", "--no-save_final_model"]
    return [args.finetune, "train", *flags]


def run(command: list[str], mode: Mode, args: argparse.Namespace) -> Result | None:
    """Returns None, and shows the errors, if the mode cannot run here."""
    times, steals, losses = [], [], []
    environment = os.environ | mode.environment
    with tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=environment)
        for line in child.stdout or ():
            if line.startswith(b"{") and "loss" in (step := json.loads(line)):
                times.append(time.perf_counter())
                steals.append(stolen_seconds())
                losses.append(float(step["loss"]))
        _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode != 0 or len(times) != args.warmup + args.steps:
            errors.seek(0)
            print(errors.read()[-2000:], file=sys.stderr)
            return None
    first = args.warmup - 1
    stolen = (steals[-1] - steals[first]) / (times[-1] - times[first])
    rates = [args.rows * args.length / (end - start) for start, end in pairwise(times[first:])]
    return Result(rates, usage.ru_maxrss / 2**20, losses[0], stolen)


def print_row(name: str, result: Result, share: float | None) -> None:
    spread = f"{min(result.rates):.0f}-{max(result.rates):.0f}"
    print(
        f"{name:<29}{result.rate:>9.0f}{spread:>11}{f'{share:.0%}' if share else '-':>9}"
        f"{result.peak_gib:>10.2f}{result.first_loss:>12.3f}{result.stolen:>8.0%}",
        flush=True,
    )


def print_ratios(results: dict[str, Result]) -> None:
    peers = {name: result for name, result in results.items() if not is_ours(name)}
    if "finetune" not in results or not peers:
        return
    ours = results["finetune"]
    fastest = max(peers, key=lambda name: peers[name].rate)
    smallest = min(peers, key=lambda name: peers[name].peak_gib)
    print(f"\nSpeed:  {ours.rate / peers[fastest].rate:.2f} x the fastest peer, {fastest}")
    print(f"Memory: {ours.peak_gib / peers[smallest].peak_gib:.2f} x the smallest peer, {smallest}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("finetune", help="the program")
    parser.add_argument("peak", help="the program that measures the cores' peak")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rows", type=int, default=4)
    parser.add_argument("--length", type=int, default=512)
    parser.add_argument("--warmup", type=int, default=2, help="steps that are not timed")
    parser.add_argument("--steps", type=int, default=5, help="steps that are")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--lora", action="store_true", help=f"rank {LORA_RANK}, beside PEFT")
    args = parser.parse_args()
    if min(args.warmup, args.steps, args.rows, args.length) < 1:
        parser.error("warmup, steps, rows and length must be at least 1")
    return args


def main() -> int:
    args = parse_arguments()
    model = output_of(args.finetune, "download", "--model_name_or_path", args.model)
    config = json.loads(Path(model, "config.json").read_text())
    peaks = measure_peaks(args.peak)
    gflops = flops_per_token(config, args.length) / 1e9
    print(f"{args.model}, {args.rows} rows of {args.length} tokens, {gflops:.3f} GFLOP a token")
    print(f"PyTorch {version('torch')}, transformers {version('transformers')}")
    levels = ", ".join(f"{level} {peak:.0f}" for level, peak in peaks.items() if "avx" in level)
    print(f"Peak GFLOP/s of {peaks['threads']} threads: {levels or 'not measured'}\n")
    print(" " * 30 + "tokens/s      range  of peak  peak GiB  first loss  stolen")

    results = {}
    with tempfile.TemporaryDirectory() as folder:
        count = args.rows * (args.warmup + args.steps)
        write_rows(Path(folder, "rows.jsonl"), count, args.length, config["vocab_size"])
        for name in args.modes:
            result = run(command_of(name, args, model, Path(folder)), MODES[name], args)
            if not result:
                print(f"{name:<29}did not run", flush=True)
                continue
            results[name] = result
            peak = None if args.lora else peaks.get(MODES[name].peak)
            print_row(name, result, result.rate * gflops / peak if peak else None)
    print_ratios(results)
    return 0 if "finetune" in results or "finetune" not in args.modes else 1


if __name__ == "__main__":
    sys.exit(main())
