"""Train the bundled `restore` network on scikit-image's CC0 photographs, in minutes on a CPU.

The photograph `chelsea` is kept out, for the demo.
"""

import argparse
from pathlib import Path

import torch
from safetensors.torch import save_file
from skimage import data
from torch import Tensor

from blockwave.models.restore import Restore, degrade

# How often each is drawn: the three textures are less like a usual photograph.
PHOTOGRAPHS = {"camera": 3.0, "coffee": 4.0, "brick": 1.0, "grass": 0.7, "gravel": 1.0}
PATCH, CONTEXT, BATCH = 96, 10, 12


def planes_of(name: str) -> Tensor:
    return torch.atleast_3d(torch.from_numpy(getattr(data, name)()) / 255).permute(2, 0, 1)


def random_patches(photographs: list[Tensor]) -> Tensor:
    side = PATCH + 2 * CONTEXT
    patches = []
    for index in torch.multinomial(torch.tensor(list(PHOTOGRAPHS.values())), BATCH, replacement=True):
        planes = photographs[index]
        channel, top, left = (
            int(torch.randint(n, ())) for n in (len(planes), planes.shape[1] - side, planes.shape[2] - side)
        )
        patch = planes[channel, top : top + side, left : left + side].rot90(int(torch.randint(4, ())))
        mirror, negative, contrast, brightness = torch.rand(4)
        patch = patch.flip(0) if mirror < 0.5 else patch
        patch = 1 - patch if negative < 0.5 else patch
        patches.append(patch * (1 - contrast / 2) + brightness * contrast / 2)
    return torch.stack(patches)[:, None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "models/restore.safetensors")
    arguments = parser.parse_args()

    generator = torch.manual_seed(0)
    photographs = [planes_of(name) for name in PHOTOGRAPHS]
    model = Restore()
    # Thousands of taps move together, so the filter needs a far smaller step.
    rates = [1e-5, 3e-3]
    optimizer = torch.optim.Adam([{"params": part.parameters()} for part in (model.deconvolve, model.denoise)])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rates, total_steps=arguments.steps, pct_start=0.1)

    inner = (..., slice(CONTEXT, -CONTEXT), slice(CONTEXT, -CONTEXT))
    for step in range(arguments.steps):
        sharp = random_patches(photographs)
        # Cropping after the blur lets light from outside the frame in, as a real camera does.
        errors = (model(degrade(sharp, generator)[inner]) - sharp[inner]).square().mean((1, 2, 3))
        loss = 10 * (errors + 1e-4).log10().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step}: {-10 * errors.detach().log10().mean():.2f} dB", flush=True)
    save_file(model.state_dict(), arguments.out)


if __name__ == "__main__":
    main()
