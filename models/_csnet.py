"""CSNet: Shi, Jiang, Zhang and Zhao, "Deep networks for compressed image sensing", ICME 2017."""

from typing import Self

import torch
from torch import Tensor, nn

from blockwave.errors import reading_fields
from blockwave.files import StrPath
from blockwave.models._rearrange import ReshapeConcat
from blockwave.models.functional import require

_BLOCK = 32
_FEATURES = 64


class CSNet(nn.Module):
    """Takes linear samples of each 32x32 block, and rebuilds the image from them.

    The input is luma from 0 to 1, of shape (N, 1, H, W), and the result has the same shape.

    Args:
        measurements: The samples for each block. The default is a sampling rate of 0.1.

    Raises:
        InputError: If H or W is no multiple of 32.
    """

    def __init__(self, measurements: int = 102) -> None:
        super().__init__()
        self.sample = nn.Conv2d(1, measurements, _BLOCK, stride=_BLOCK)
        self.expand = nn.Conv2d(measurements, _BLOCK**2, 1)
        self.assemble = ReshapeConcat(_BLOCK)
        self.refine = nn.Sequential()
        for channels in (1, _FEATURES, _FEATURES, _FEATURES):
            self.refine.extend([nn.Conv2d(channels, _FEATURES, 3, padding=1), nn.ReLU()])
        self.refine.append(nn.Conv2d(_FEATURES, 1, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        for size in x.shape[-2:]:
            require(
                size % _BLOCK == 0, lambda: f"CSNet needs sides that are multiples of 32, not {tuple(x.shape[-2:])}"
            )
        result: Tensor = self.refine(self.assemble(self.expand(self.sample(x))))
        return result

    @classmethod
    def from_matconvnet(cls, path: StrPath) -> Self:
        """Load one of the authors' MatConvNet files.

        Args:
            path: A `.mat` file, of any sampling rate.

        Returns:
            The network, in evaluation mode.

        Raises:
            InputError: If the file cannot be read, or holds another network.
        """
        from scipy.io import loadmat

        with reading_fields(f"cannot read {path} as a MatConvNet CSNet"), open(path, "rb") as file:  # noqa: PTH123
            content = loadmat(file, simplify_cells=True)
            if "net" not in content:
                raise ValueError("it has no variable 'net'")
            stored = [layer["weights"] for layer in content["net"]["layers"] if layer["type"] == "conv"]
            model = cls(measurements=stored[0][0].size // _BLOCK**2)
            convs = [module for module in model.modules() if isinstance(module, nn.Conv2d)]
            if len(stored) != len(convs):
                raise ValueError(f"it has {len(stored)} convolutions, not {len(convs)}")
            for conv, (weight, bias) in zip(convs, stored, strict=True):
                _assign(conv, torch.as_tensor(weight), torch.as_tensor(bias))
        return model.eval()


@torch.no_grad()
def _assign(conv: nn.Conv2d, weight: Tensor, bias: Tensor) -> None:
    """MatConvNet stores (height, width, in, out), and axes of size 1 do not survive the file."""
    target = conv.weight.permute(2, 3, 1, 0).squeeze()
    if weight.shape != target.shape:
        raise ValueError(f"a layer's weight is {tuple(weight.shape)}, not {tuple(target.shape)}")
    target.copy_(weight)
    assert conv.bias is not None
    conv.bias.copy_(bias if bias.numel() else torch.zeros(()))
