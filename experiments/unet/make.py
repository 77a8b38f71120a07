"""Draws the slides in images.zip, and their masks in masks.zip. It needs NumPy and Pillow."""

import io
import zipfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SLIDES, SIDE = 240, 48
CELL, ROD, FIBRE, UNSURE = 1, 2, 3, 255
PALETTE = {CELL: (245, 130, 48), ROD: (60, 160, 255), FIBRE: (70, 210, 110), UNSURE: (224, 224, 192)}

random = np.random.default_rng(1)
rows, columns = np.mgrid[:SIDE, :SIDE]


def depth(kind: int) -> NDArray[np.float64]:
    """How many pixels deep each pixel lies in a random shape of this kind; negative outside it."""
    (row, column), angle = random.uniform(4, SIDE - 4, 2), random.uniform(0, np.pi)
    along = (rows - row) * np.cos(angle) + (columns - column) * np.sin(angle)
    across = (columns - column) * np.cos(angle) - (rows - row) * np.sin(angle)
    if kind == CELL:
        return np.asarray(random.uniform(5, 8) - np.hypot(along, across * random.uniform(1, 1.2)))
    if kind == ROD:
        return np.asarray(2.4 - np.hypot(np.maximum(abs(along) - random.uniform(4, 8), 0), across))
    return np.asarray(0.9 - abs(across - random.uniform(1, 4) * np.sin(along / 7)))


def slide() -> tuple[Image.Image, Image.Image]:
    """Colours are random, so only its shape tells what a thing is."""
    light = random.uniform(180, 235, 3) + ((rows - SIDE / 2) * random.uniform(-0.8, 0.8))[..., None]
    mask = np.zeros((SIDE, SIDE), np.uint8)
    for kind in [FIBRE] * random.integers(1, 3) + [CELL] * random.integers(1, 4) + [ROD] * random.integers(1, 4):
        inside = depth(kind)
        cover = np.clip(inside + 0.5, 0, 1)[..., None]
        light = light * (1 - cover) + random.uniform(20, 170, 3) * cover
        mask[inside > 0] = kind
        mask[abs(inside) < 0.15] = UNSURE
    image = Image.fromarray(np.clip(light + random.normal(0, 5, light.shape), 0, 255).astype(np.uint8))
    classes = Image.fromarray(mask)
    classes.putpalette([level for index in range(256) for level in PALETTE.get(index, (0, 0, 0))])
    return image, classes


def main() -> None:
    slides = [slide() for _ in range(SLIDES)]
    for side, (name, kind, extension) in enumerate([("images", "JPEG", "jpg"), ("masks", "PNG", "png")]):
        with zipfile.ZipFile(Path(__file__).with_name(f"{name}.zip"), "w") as archive:
            for number, pair in enumerate(slides):
                file = io.BytesIO()
                pair[side].save(file, kind, optimize=side == 0, quality=85)
                entry = zipfile.ZipInfo(f"slide{number:03}.{extension}")
                archive.writestr(entry, file.getvalue(), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
