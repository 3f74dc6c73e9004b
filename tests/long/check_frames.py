"""Full-size frames against the ffmpeg command, OpenCV, Pillow and NVIDIA's own results."""

import functools
import itertools
import random
import shutil
import sys
from pathlib import Path

import checks
import image_pipeline as reference
import numpy as np
from numbered_video import X265, Pixels, decode, encode, numbered_frame
from PIL import Image
from safetensors.numpy import load_file
from sources import Unavailable, shared

CAMERAS = [(640, 480), (1280, 720), (1920, 1080), (848, 480), (320, 240), (480, 640), (641, 479)]
SQUARES = [(side, side) for side in (96, 224, 256, 512, 768, 1024)]
CODECS = {
    "av1": "-c:v libsvtav1 -g 2 -crf 30",
    "av1 long": "-c:v libsvtav1 -g 40",
    "h264": "-c:v libx264 -g 2",
    "h264 long": "-c:v libx264 -g 25",
    "h264 open": "-c:v libx264 -g 25 -x264-params open-gop=1",
    "hevc": f"{X265}:keyint=25",
}


def expect_near(what: str, ours: bytes, theirs: Pixels, levels: int = 0) -> None:
    checks.expect(f"{what}: size", len(ours), theirs.size)
    apart = np.abs(np.frombuffer(ours, np.uint8).astype(np.int16) - theirs.ravel())
    share = np.count_nonzero(apart) / apart.size
    assert apart.max() <= levels and share < 0.01, f"{what}: {share:.2%} by up to {apart.max()}"


def prepared(scratch: Path, frame: Pixels, letterbox: bool, degrees: int) -> bytes:
    path = scratch / "frame.png"
    Image.fromarray(frame).save(path, compress_level=1)
    return checks.output_of("formats_driver", "prepare", path, int(letterbox), 256, degrees)


def check_released(scratch: Path) -> str:
    case = load_file(shared("gr00t/real/image_case.safetensors"))
    expect_near("final", prepared(scratch, case["frame"], True, 0), case["final"])
    return "equal"


def check_pipeline(scratch: Path) -> str:
    cases = list(itertools.product(CAMERAS + SQUARES, [True, False], [0, -7]))
    for seed, (size, letterbox, degrees) in enumerate(cases):
        frame = reference.scene(seed, *size)
        image = reference.regrown(
            reference.letterbox(frame) if letterbox else frame, 256, 0.95, None
        )
        image = reference.to_whole_tokens(reference.rotate(image, degrees) if degrees else image)
        # A rotated value near a tie may round the other way, and the cubic filter overshoots.
        ours = prepared(scratch, frame, letterbox, degrees)
        expect_near(f"{size, letterbox, degrees}", ours, image, 2 if degrees else 0)
    return f"{len(cases)} frames"


def need_ffmpeg() -> None:
    if not shutil.which("ffmpeg"):
        raise Unavailable("the ffmpeg command is not installed")


def compare_video(path: Path, width: int, height: int) -> int:
    frames = decode(path, width, height)
    order = [*range(len(frames)), *random.Random(1).sample(range(len(frames)), 25)]
    expect_near(path.name, checks.output_of("formats_driver", "video", path, *order), frames[order])
    return len(order)


def check_codec(options: str, scratch: Path) -> str:
    need_ffmpeg()
    compared = 0
    for size in [(640, 480), (426, 240)]:
        encode(scratch / "video.mp4", [numbered_frame(k, *size) for k in range(54)], options)
        compared += compare_video(scratch / "video.mp4", *size)
    return f"{compared} frames"


def check_public(_: Path) -> str:
    need_ffmpeg()
    paths = sorted(shared("data/lerobot/robot_sim.PickNPlace").rglob("*.mp4"))
    assert paths
    return f"{sum(compare_video(path, 256, 256) for path in paths)} frames"


if __name__ == "__main__":
    videos = [(name, functools.partial(check_codec, options)) for name, options in CODECS.items()]
    images = [("released", check_released), ("pipeline", check_pipeline)]
    sys.exit(checks.run([*images, *videos, ("public", check_public)]))
