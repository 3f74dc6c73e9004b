"""Writes tests/fixtures/images: files of several kinds, and results of Pillow and OpenCV."""

from pathlib import Path

import cv2
import numpy as np
from image_pipeline import area, cubic, letterbox, regrown, rotate, scene, to_whole_tokens
from PIL import Image
from safetensors.numpy import save_file

FOLDER = Path(__file__).parents[1] / "fixtures/images"
SIZES = [(24, 15), (16, 10), (7, 29), (47, 29), (1, 1), (53, 31), (60, 9)]


def write_files() -> dict[str, np.ndarray]:
    pixels = scene(1, 21, 13)
    image = Image.fromarray(pixels)
    image.save(FOLDER / "rgb.png")
    Image.fromarray(np.dstack([pixels, pixels[..., 0]])).save(FOLDER / "alpha.png")
    image.convert("L").save(FOLDER / "grey.png")
    image.quantize(9).save(FOLDER / "palette.png", transparency=0)
    cv2.imwrite(str(FOLDER / "deep.png"), pixels.astype(np.uint16) * 256 + 200)
    image.save(FOLDER / "rgb.jpg")
    image.save(FOLDER / "progressive.jpg", progressive=True, subsampling=0)
    image.convert("L").save(FOLDER / "grey.jpg")
    files = [path for path in FOLDER.iterdir() if path.suffix in (".png", ".jpg")]
    return {path.name: np.array(Image.open(path).convert("RGB")) for path in files}


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    results = write_files()
    source = results["source"] = scene(2, 48, 30)
    for width, height in SIZES:
        results[f"area.{width}x{height}"] = area(source, width, height)
        results[f"cubic.{width}x{height}"] = cubic(source, width, height)
    for degrees in (5, -100):
        results[f"rotated.{degrees}"] = rotate(source, degrees)
    results["prepared.wide"] = to_whole_tokens(regrown(source, 44, 0.9, None))
    tall = results["tall"] = scene(3, 35, 62)
    augmented = rotate(regrown(letterbox(tall), 50, 0.9, (5, 1)), 10) // 2
    results["prepared.augmented"] = to_whole_tokens(augmented)
    save_file(results, FOLDER / "results.safetensors")


if __name__ == "__main__":
    main()
