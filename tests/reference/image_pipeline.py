"""GR00T's image pipeline through OpenCV and Pillow, the libraries that NVIDIA's code calls."""

from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels: TypeAlias = NDArray[np.uint8]
TOKEN_SIDE = 28


def scene(seed: int, width: int, height: int) -> Pixels:
    """Smooth colours with sharp edges and a little noise."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (2, height // 8 + 2, width // 8 + 2, 3), dtype=np.uint8)
    smooth = cv2.resize(coarse[0], (width, height), interpolation=cv2.INTER_CUBIC)
    blocks = cv2.resize(coarse[1], (width, height), interpolation=cv2.INTER_NEAREST)
    mixed = np.where(blocks[..., :1] > 170, blocks, smooth) + rng.integers(-3, 4, smooth.shape)
    return mixed.clip(0, 255).astype(np.uint8)


def area(image: Pixels, width: int, height: int) -> Pixels:
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def cubic(image: Pixels, width: int, height: int) -> Pixels:
    """Across and then down: left to itself, Pillow 13 takes some sizes in the other order."""
    across = Image.fromarray(image).resize((width, len(image)), Image.Resampling.BICUBIC)
    return np.array(across.resize((width, height), Image.Resampling.BICUBIC))


def rotate(image: Pixels, degrees: float) -> Pixels:
    height, width, _ = image.shape
    matrix = cv2.getRotationMatrix2D((width / 2 - 0.5, height / 2 - 0.5), degrees, 1)
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT_101)


def with_shortest_edge(image: Pixels, edge: int) -> Pixels:
    height, width, _ = image.shape
    scale = edge / min(width, height)
    return area(image, round(width * scale), round(height * scale))


def letterbox(image: Pixels) -> Pixels:
    pads = [max(image.shape[:2]) - side for side in image.shape[:2]]
    return np.pad(image, [*((pad // 2, pad - pad // 2) for pad in pads), (0, 0)])


def regrown(image: Pixels, edge: int, fraction: float, corner: tuple[int, int] | None) -> Pixels:
    """Resized, cropped at (left, top) or else in the centre, and resized again."""
    image = with_shortest_edge(image, edge)
    height, width = (int(side * fraction) for side in image.shape[:2])
    left, top = corner or ((image.shape[1] - width) // 2, (image.shape[0] - height) // 2)
    return with_shortest_edge(image[top : top + height, left : left + width], edge)


def to_whole_tokens(image: Pixels) -> Pixels:
    height, width = (TOKEN_SIDE * round(side / TOKEN_SIDE) for side in image.shape[:2])
    return cubic(image, width, height)
