"""GR00T N1.6 at its released sizes, with random weights: NVIDIA's command line in the simulator's
full-size mode, and real steps and saves on the CPU, which need 17 GB of memory and 30 of disk."""

import csv
import json
import math
import os
import resource
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

from checks import Checks, expect, finetune, run, simulated
from sources import Unavailable

ROOT = Path(__file__).parents[2]
TINY = ROOT / "tests/fixtures/gr00t/tiny"
REAL = Path(os.environ.get("SHARED", ROOT.parent / "shared")) / "gr00t/real"
GIB = 2**30
NVIDIAS_FLAGS = """--embodiment-tag NEW_EMBODIMENT --num-gpus 1 --save-total-limit 5 --no-use-wandb
    --global-batch-size 32 --dataloader-num-workers 4
    --color-jitter-params brightness 0.3 contrast 0.4 saturation 0.5 hue 0.08"""


def write_model(scratch: Path) -> list[Any]:
    """As released, it does not give its backbone's sizes. Returns finetune's arguments."""
    if not REAL.exists():
        raise Unavailable(f"{REAL} is absent")
    shutil.copytree(REAL / "libero_processor", scratch / "model", copy_function=shutil.copyfile)
    (scratch / "model").chmod(0o755)
    shutil.copyfile(REAL / "config.json", scratch / "model/config.json")
    (scratch / "model/eagle").mkdir()
    for name in ("vocab.json", "merges.txt", "added_tokens.json", "tokenizer_config.json"):
        shutil.copyfile(REAL / "eagle" / name, scratch / "model/eagle" / name)
    return ["--base-model-path", scratch / "model", "--random_weights"]


def write_run(scratch: Path) -> list[Any]:
    words = [*write_model(scratch), *NVIDIAS_FLAGS.split(), "--output-dir", scratch / "out"]
    words += ["--dataset-path", TINY / "dataset", "--max-steps", 2, "--logging_steps", 1]
    return [*words, "--modality-config-path", REAL / "so100_modality_config.json"]


def check_simulated(gpu: str, offloads: bool, flags: list[Any], scratch: Path) -> str:
    words = [*write_run(scratch), *flags, "--host_memory_gb", 64]
    plan = finetune("plan", *words, "--gpu", gpu)[0]
    report = simulated(scratch, gpu, 1, *words)
    device, pinned = report["peak_device_bytes"], report["peak_pinned_bytes"]
    expect("parameters", plan["parameters"], 3_286_608_832)
    expect("trained parameters", plan["trainable_parameters"], 1_304_809_600)
    expect("the dtype", plan["dtype"], "bfloat16")
    assert bool(plan["offload"]) == offloads == (pinned > GIB), f"{plan} beside {report}"
    assert abs(plan["device_bytes"] - device) <= 0.02 * device, f"{plan} beside {report}"
    return (
        f"offload {plan['offload']}, {plan['micro_batches']} micro-batches: "
        f"{device / GIB:.2f} GiB allocated, {plan['device_bytes'] / GIB:.2f} planned; "
        f"{pinned / GIB:.1f} GiB pinned"
    )


def read_header(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        header: dict[str, Any] = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        expect("the metadata", header.pop("__metadata__"), {"format": "pt"})
        ends = [entry["data_offsets"][1] for entry in header.values()]
        expect("the file's size", path.stat().st_size, file.tell() + max(ends))
    return header


def check_saved_tensors(out: Path) -> int:
    index = json.loads((out / "model.safetensors.index.json").read_text())["weight_map"]
    shards = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]
    ours = [
        (name, "x".join(map(str, entry["shape"])), entry["dtype"], index[name] == shard)
        for shard in shards
        for name, entry in read_header(out / shard).items()
    ]
    with (REAL / "tensors.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    theirs = [(row["name"], row["shape"], row["dtype"], True) for row in rows]
    expect("the tensors", sorted(ours), sorted(theirs))
    return len(ours)


def check_on_the_cpu(scratch: Path) -> str:
    if shutil.disk_usage(scratch).free < 30e9:
        raise Unavailable(f"{scratch} has no room for a checkpoint and a model; set TMPDIR")
    words = [*write_run(scratch), "--device", "cpu", "--bf16", "--global-batch-size", 1]
    words += ["--optim", "adamw_8bit"]
    steps = [line for line in finetune("train", *words, "--warmup_ratio", 0) if "loss" in line]
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    assert len(steps) == 2 and peak < 19e9, f"{steps}, {peak} bytes"
    assert all(0 < step[key] < math.inf for step in steps for key in ("loss", "grad_norm")), steps
    losses = ", ".join(f"{step['loss']:.3f}" for step in steps)
    saved = [check_saved_tensors(scratch / folder) for folder in ("out/checkpoint-2", "out")]
    return f"losses {losses}; peak memory {peak / 1e9:.1f} GB; tensors saved: {saved}"


if __name__ == "__main__":
    checks: Checks = [
        ("simulated L40S", partial(check_simulated, "l40s", False, [])),
        ("simulated L4, offloading", partial(check_simulated, "l4", True, ["--kernels", "own"])),
        ("steps on the CPU", check_on_the_cpu),
    ]
    sys.exit(run(checks))
