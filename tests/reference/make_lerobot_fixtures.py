"""Writes tests/fixtures/lerobot: the same episodes in each of LeRobot's layouts, and a long one.

Needs pyarrow, Pillow and ffmpeg. With n counting rows over all episodes, a frame is flat grey at
40 + 2 (n mod 80), plus 10 for the camera "side", which sticks in the last episode. The state is
(n, sin n/5, 7, n mod 2), and the action is the next row's state.
"""

import io
import json
import math
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

ROOT = Path("tests/fixtures/lerobot")
FPS = 30
LENGTHS = [25, 31, 20]
TASKS = ["Lift the CUBE!", "put it down"]
JOINTS = ["shoulder", "elbow", "stuck", "gripper"]
CAMERAS = {"top": (64, 48), "side": (64, 36)}

Episodes = list[range]


def level(camera: str, n: int) -> int:
    stuck_from = sum(LENGTHS[:-1])
    return 40 + 2 * (n % 80) if camera == "top" else 50 + 2 * min(n, stuck_from)


def state(n: int) -> list[float]:
    return [n, math.sin(n / 5), 7, n % 2]


def place(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_lines(path: Path, rows: list[dict[str, Any]]) -> None:
    place(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_video(path: Path, camera: str, rows: range, options: str = "") -> None:
    width, height = CAMERAS[camera]
    frames = b"".join(bytes([level(camera, n)]) * (width * height * 3) for n in rows)
    command = f"ffmpeg -v error -f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {FPS} -i -"
    command += f" {options} -c:v libx264 -qp 0 -g 250 -sc_threshold 0 -pix_fmt yuv420p"
    subprocess.run([*command.split(), str(place(path))], input=frames, check=True)


def picture(camera: str, n: int) -> dict[str, Any]:
    out = io.BytesIO()
    image = Image.new("RGB", CAMERAS[camera], (level(camera, n),) * 3)
    image.save(out, "PNG" if camera == "top" else "JPEG", quality=100)
    return {"bytes": out.getvalue(), "path": f"frame_{n:06d}"}


def table(episode: int, rows: range, dtype: pa.DataType) -> pa.Table:
    return pa.table(
        {
            "observation.state": pa.array([state(n) for n in rows], pa.list_(dtype)),
            "action": pa.array([state(n + 1) for n in rows], pa.list_(dtype)),
            "episode_index": [episode] * len(rows),
            "task_index": [episode % 2] * len(rows),
        }
    )


def write_info(out: Path, version: str, frames: str, data_path: str, video_path: str) -> None:
    joints = {"dtype": "float32", "shape": [4], "names": JOINTS}
    features: dict[str, Any] = {"observation.state": joints, "action": joints}
    for camera, (width, height) in CAMERAS.items():
        features[f"observation.images.{camera}"] = {"dtype": frames, "shape": [height, width, 3]}
    info = {"codebase_version": version, "fps": FPS, "chunks_size": 2, "features": features}
    write_lines(out / "meta/info.json", [info | {"data_path": data_path, "video_path": video_path}])


def write_v2(out: Path, version: str, episodes: Episodes, frames: str = "video") -> None:
    data = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    video = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    write_info(out, version, frames, data, video)
    write_lines(
        out / "meta/tasks.jsonl", [{"task_index": i, "task": t} for i, t in enumerate(TASKS)]
    )
    listed = [
        {"episode_index": e, "tasks": TASKS, "length": len(rows)} for e, rows in enumerate(episodes)
    ]
    write_lines(out / "meta/episodes.jsonl", listed)
    for episode, rows in enumerate(episodes):
        fields = {"episode_chunk": episode // 2, "episode_index": episode}
        columns = table(episode, rows, pa.float64() if version == "v2.0" else pa.float32())
        for camera in CAMERAS:
            key = f"observation.images.{camera}"
            if frames == "video":
                write_video(out / video.format(video_key=key, **fields), camera, rows)
            else:
                columns = columns.append_column(key, pa.array([picture(camera, n) for n in rows]))
        pq.write_table(columns, place(out / data.format(**fields)))


def write_v3(out: Path, episodes: Episodes) -> None:
    """One video a camera, two tables, and two lists of episodes. Times are rounded to 1 ms."""
    data = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    video = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    write_info(out, "v3.0", "video", data, video)
    tasks = pa.table({"task_index": [0, 1], "__index_level_0__": TASKS})
    pq.write_table(tasks, out / "meta/tasks.parquet")
    everything = range(episodes[-1].stop)
    keys = [f"observation.images.{camera}" for camera in CAMERAS]
    for camera, key in zip(CAMERAS, keys, strict=True):
        write_video(
            out / video.format(video_key=key, chunk_index=0, file_index=0), camera, everything
        )
    write_video(
        ROOT / "gap.mp4", "top", everything, r"-vf select=not(eq(n\,40)) -fps_mode passthrough"
    )
    for file, members in enumerate([[0, 1], [2]]):
        tables = [table(episode, episodes[episode], pa.float32()) for episode in members]
        pq.write_table(
            pa.concat_tables(tables), place(out / data.format(chunk_index=0, file_index=file))
        )
        listed = []
        for episode in members:
            rows = episodes[episode]
            row = {"episode_index": episode, "tasks": TASKS, "length": len(rows)}
            row |= {"data/chunk_index": 0, "data/file_index": file}
            for key in keys:
                row |= {f"videos/{key}/chunk_index": 0, f"videos/{key}/file_index": 0}
                row[f"videos/{key}/from_timestamp"] = round(rows.start / FPS, 3)
                row[f"videos/{key}/to_timestamp"] = round(rows.stop / FPS, 3)
            listed.append(row)
        path = place(out / f"meta/episodes/chunk-000/file-{file:03d}.parquet")
        pq.write_table(pa.Table.from_pylist(listed), path)


def main() -> None:
    shutil.rmtree(ROOT, ignore_errors=True)
    episodes = [range(sum(LENGTHS[:e]), sum(LENGTHS[: e + 1])) for e in range(len(LENGTHS))]
    write_v2(ROOT / "v20", "v2.0", episodes)
    write_v2(ROOT / "v21", "v2.1", episodes)
    write_v2(ROOT / "embedded", "v2.1", episodes, frames="image")
    write_v2(ROOT / "long", "v2.1", [range(4200)])
    write_v3(ROOT / "v30", episodes)
    groups = {"arm": {"start": 0, "end": 3}, "gripper": {"start": 3, "end": 4}}
    video = {"top": {}, "side": {}, "again": {"original_key": "observation.images.top"}}
    annotation = {"task": {"original_key": "task_index"}}
    write_lines(
        ROOT / "modality.json",
        [{"state": groups, "action": groups, "video": video, "annotation": annotation}],
    )


if __name__ == "__main__":
    main()
