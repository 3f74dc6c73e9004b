"""Samples a second from our loader and from LeRobot's, on the same files and cores."""

import argparse
import os
import subprocess
import time
from pathlib import Path
from typing import Any

os.environ["HF_HUB_OFFLINE"] = "1"

import torch
from lerobot.datasets import video_utils
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from robot_data import FPS, LENGTH, TINY, write_dataset, write_processor
from torchvision.transforms import v2

AUGMENT = v2.Compose(
    [
        v2.Pad([0, 80]),
        v2.Resize(256),
        v2.RandomCrop(243),
        v2.Resize(252),
        v2.ColorJitter(0.3, 0.4, 0.5, 0.08),
    ]
)


def ours(program: Path, model: Path, root: Path, cores: int, seconds: float) -> float:
    arguments = [program, model, root, TINY / "modality_config.json", cores, seconds]
    return float(subprocess.check_output(list(map(str, arguments))))


def theirs(root: Path, transforms: Any, backend: str, cores: int, seconds: float) -> float:
    dataset = LeRobotDataset(
        "local/bench",
        root,
        image_transforms=transforms,
        delta_timestamps={"action": [step / FPS for step in range(16)]},
        video_backend=backend,
    )
    # With one core, a worker would only add the copying.
    workers = cores if cores > 1 else 0
    batches = iter(torch.utils.data.DataLoader(dataset, shuffle=True, num_workers=workers))
    for _ in range(cores):
        next(batches)
    start, samples = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        next(batches)
        samples += 1
    rate = samples / (time.perf_counter() - start)
    video_utils._default_decoder_cache.clear()  # or later workers would share open files
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="loader_speed; the data is kept beside it")
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--gops", type=int, nargs="+", default=[2, LENGTH])
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--backend", default="torchcodec", help="LeRobot's decoder")
    options = parser.parse_args()

    model, allowed = options.program.parent / "model", sorted(os.sched_getaffinity(0))
    write_processor(model)
    torch.set_num_threads(1)
    print("| GOP | kB a frame | Cores | finetune | LeRobot | LeRobot, no resizing or jitter |")
    print("|---|---|---|---|---|---|")
    for gop in options.gops:
        root = options.program.parent / f"gop-{gop}"
        write_dataset(root, gop)
        frame_kb = (root / "clip.mp4").stat().st_size / LENGTH / 1000
        for cores in options.cores:
            os.sched_setaffinity(0, allowed[:cores])
            rates = [ours(options.program, model, root, cores, options.seconds)]
            for transforms in (AUGMENT, None):
                rates.append(theirs(root, transforms, options.backend, cores, options.seconds))
            cells = " | ".join(f"{rate:.1f}" for rate in rates)
            print(f"| {gop} | {frame_kb:.0f} | {cores} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
