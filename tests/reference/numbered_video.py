"""Videos whose frames show their own numbers, written and read back by the ffmpeg command."""

import subprocess
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[np.uint8]
BITS = 8
X265 = "-c:v libx265 -x265-params log-level=none:info=0"


def numbered_frame(number: int, width: int, height: int) -> Pixels:
    """The top half is the number's bits, lowest first, as white bars. Colours move below it."""
    y, x = np.mgrid[:height, :width]
    waves = [np.sin((x + number) / 9), np.cos((y - number) / 5), np.sin((x + y) / 13)]
    frame = (127.5 + 127 * np.stack(waves, -1)).astype(np.uint8)
    frame[: height // 2] = 255 * (number >> (x[: height // 2, :, None] * BITS // width) & 1)
    return frame


def ffmpeg(*arguments: str | Path, given: bytes = b"") -> bytes:
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout


def encode(path: Path, frames: list[Pixels], options: str) -> None:
    height, width, _ = frames[0].shape
    source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r 30 -i -"
    pixels = "" if "-pix_fmt" in options else "-pix_fmt yuv420p"
    arguments = f"{source} {options} {pixels} -threads 1 -bitexact".split()
    ffmpeg(*arguments, path, given=b"".join(frame.tobytes() for frame in frames))


def decode(path: Path, width: int, height: int) -> Pixels:
    options = "-vsync passthrough -f rawvideo -pix_fmt rgb24 -"
    return np.frombuffer(ffmpeg("-i", path, *options.split()), np.uint8).reshape(
        -1, height, width, 3
    )
