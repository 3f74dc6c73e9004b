"""A LeRobot v3.0 data set shaped like an SO-100's, with two synthetic 640x480 AV1 cameras."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

TINY = Path(__file__).parents[2] / "fixtures/gr00t/tiny"
CAMERAS = ["observation.images.front", "observation.images.wrist"]
EPISODES, LENGTH, FPS, JOINTS = 25, 240, 30, 6
FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
FIRST_FILE = FILE.format(chunk_index=0, file_index=0)


def created(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_videos(root: Path, gop: int) -> None:
    """One episode, with a sensor's noise and at LeRobot's quality, repeated."""
    clip = created(root / "clip.mp4")
    source = f"testsrc2=s=640x480:r={FPS}:d={LENGTH / FPS},noise=alls=10:allf=t"
    encoder = f"-c:v libsvtav1 -g {gop} -crf 30 -preset 12 -pix_fmt yuv420p"
    steps = [["-f", "lavfi", "-i", source, *encoder.split(), str(clip)]]
    for camera in CAMERAS:
        video = created(root / f"videos/{camera}/{FIRST_FILE}.mp4")
        steps.append(["-stream_loop", str(EPISODES - 1), "-i", str(clip), "-c", "copy", str(video)])
    for step in steps:
        subprocess.run(["ffmpeg", "-y", *step], capture_output=True, check=True)


def episode_row(episode: int) -> dict[str, Any]:
    first, end = episode * LENGTH, (episode + 1) * LENGTH
    row = {"episode_index": episode, "tasks": ["Cube into yellow bowl."], "length": LENGTH}
    row |= {"dataset_from_index": first, "dataset_to_index": end}
    for owner in ["data", *(f"videos/{camera}" for camera in CAMERAS)]:
        row |= {f"{owner}/chunk_index": 0, f"{owner}/file_index": 0}
    for camera in CAMERAS:
        row[f"videos/{camera}/from_timestamp"] = first / FPS
        row[f"videos/{camera}/to_timestamp"] = end / FPS
    return row


def write_tables(root: Path) -> None:
    index = np.arange(EPISODES * LENGTH)
    motion = np.sin(index[:, None] / (20 + np.arange(JOINTS))).astype(np.float32)
    columns = {
        "action": list(np.roll(motion, -1, 0)),
        "observation.state": list(motion),
        "timestamp": (index % LENGTH / FPS).astype(np.float32),
        "frame_index": index % LENGTH,
        "episode_index": index // LENGTH,
        "index": index,
        "task_index": index * 0,
    }
    pd.DataFrame(columns).to_parquet(created(root / f"data/{FIRST_FILE}.parquet"))
    episodes = pd.DataFrame(map(episode_row, range(EPISODES)))
    episodes.to_parquet(created(root / f"meta/episodes/{FIRST_FILE}.parquet"))
    pd.DataFrame({"task_index": [0]}, episodes.tasks[0]).to_parquet(root / "meta/tasks.parquet")


def write_dataset(root: Path, gop: int) -> None:
    if (root / "meta/info.json").exists():
        return
    write_videos(root, gop)
    write_tables(root)
    shutil.copy(TINY / "dataset/meta/modality.json", root / "meta")
    info = json.loads((TINY / "dataset/meta/info.json").read_text())
    for camera in CAMERAS:
        info["features"][camera] |= {"shape": [480, 640, 3], "info": {}}
    info |= {
        "codebase_version": "v3.0",
        "total_episodes": EPISODES,
        "total_frames": EPISODES * LENGTH,
        "data_path": f"data/{FILE}.parquet",
        "video_path": f"videos/{{video_key}}/{FILE}.mp4",
    }
    (root / "meta/info.json").write_text(json.dumps(info))


def write_processor(folder: Path) -> None:
    """The tiny model's, but with the released size of image."""
    weights = shutil.ignore_patterns("*.safetensors")
    shutil.copytree(TINY / "model", folder, ignore=weights, dirs_exist_ok=True)
    config = json.loads((folder / "processor_config.json").read_text())
    config["processor_kwargs"]["shortest_image_edge"] = 256
    (folder / "processor_config.json").write_text(json.dumps(config))
