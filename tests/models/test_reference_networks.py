import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from torch.export import Dim

from blockwave import InputError
from blockwave.export import export
from blockwave.models import CSNet, restore
from blockwave.runtime import load
from tests.support import op_types

PUBLISHED = {"baby": 34.83, "bird": 35.15, "butterfly": 28.01, "head": 33.26, "woman": 30.23}


def psnr(found, expected):
    return 10 * np.log10(255**2 / np.mean((np.round(np.clip(found, 0, 1) * 255) - expected) ** 2))


def test_csnet_gives_the_published_psnr_on_set5(csnet_folder, onnx_path):
    model = CSNet.from_matconvnet(csnet_folder / "sampling0.1.mat")
    export(model, (torch.rand(1, 1, 64, 64),), onnx_path, ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC},))
    session = load(onnx_path)
    found = {}
    for name in PUBLISHED:
        rgb = np.asarray(Image.open(csnet_folder / f"Set5/{name}_GT.bmp"), np.float64)
        luma = np.round(16 + rgb[: len(rgb) // 32 * 32, : rgb.shape[1] // 32 * 32] @ [65.481, 128.553, 24.966] / 255)
        found[name] = psnr(session.run(luma[None, None] / 255)[0][0, 0], luma)
    assert found == pytest.approx(PUBLISHED, abs=0.01)
    assert round(np.mean(list(found.values())), 2) == 32.30


def test_csnet_refuses_another_file(tmp_path):
    (tmp_path / "other.mat").write_text("not a MAT file")
    with pytest.raises(InputError, match="as a MatConvNet CSNet"):
        CSNet.from_matconvnet(tmp_path / "other.mat")


def test_restore_beats_its_wiener_filter_on_an_unseen_photograph(onnx_path):
    sharp = data.chelsea().transpose(2, 0, 1)[None]
    blurred = restore.degrade(torch.from_numpy(sharp) / 255, torch.Generator().manual_seed(0))
    export(restore.trained_restore(), (blurred,), onnx_path)
    assert op_types(onnx_path).count("FftConv") == 1
    restored = psnr(load(onnx_path).run(blurred)[0], sharp)
    assert restored > psnr(blurred.numpy(), sharp) + 4
    assert restored > psnr(restore.Restore()(blurred).detach().numpy(), sharp) + 0.5
