"""Deploy `restore` on a blurred photograph that it was not trained on, and show what it recovers."""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from skimage import data

from blockwave.cli.outputs import to_image
from blockwave.models.restore import degrade

CAPTION_HEIGHT, GAP = 30, 6


def blockwave(*arguments: str | Path) -> None:
    print("\n$ blockwave", *arguments, flush=True)
    if code := subprocess.call([sys.executable, "-m", "blockwave.cli", *arguments]):
        sys.exit(code)


def psnr(image: Image.Image, sharp: Image.Image) -> float:
    error = np.asarray(image, np.float64) - np.asarray(sharp, np.float64)
    return float(10 * np.log10(255**2 / np.mean(error**2)))


def side_by_side(panels: dict[str, Image.Image]) -> Image.Image:
    width, height = next(iter(panels.values())).size
    picture = Image.new("RGB", (len(panels) * (width + GAP) - GAP, height + CAPTION_HEIGHT), "white")
    for index, (caption, panel) in enumerate(panels.items()):
        left = index * (width + GAP)
        picture.paste(panel, (left, 0))
        centre = (left + width / 2, height + CAPTION_HEIGHT / 2)
        ImageDraw.Draw(picture).text(centre, caption, "black", ImageFont.load_default(18), "mm")
    return picture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/demo"))
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)

    sharp = Image.fromarray(data.chelsea())
    planes = torch.from_numpy(data.chelsea()).permute(2, 0, 1)[None] / 255
    blurred = to_image(degrade(planes, torch.Generator().manual_seed(0)).numpy())
    blurred.save(out / "blurred.png")

    sizes = ["--dynamic", "0=1..4", "--dynamic", "2=16..1080", "--dynamic", "3=16..1920"]
    blockwave("deploy", "restore", "--input", out / "blurred.png", "--out", out, *sizes)
    blockwave("run", out / "model.onnx", "--input", out / "blurred.png", "--out", out / "restored.png")

    restored = Image.open(out / "restored.png")
    before, after = psnr(blurred, sharp), psnr(restored, sharp)
    panels = {f"blurred: {before:.2f} dB": blurred, f"restored: {after:.2f} dB": restored, "original": sharp}
    side_by_side(panels).save(out / "comparison.png")
    print(f"\nPSNR: {before:.2f} dB blurred, {after:.2f} dB restored. See {out / 'comparison.png'}")


if __name__ == "__main__":
    main()
