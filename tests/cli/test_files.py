"""Files as people save them give the result of clean ones, or a message that names the cause."""

import argparse
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
from PIL import Image
from torch import nn

from blockwave import InputError
from blockwave.export.loading._checkpoints import load_weights
from blockwave.graph import single_node_model
from blockwave.runtime import build_engine, load
from tests.reference import assert_close
from tests.support import needs_tensorrt


def network():
    return nn.Sequential(nn.Conv1d(2, 2, 3), nn.BatchNorm1d(2))


def renamed(state, prefix):
    return {prefix + name: value for name, value in state.items()}


def as_if_from_a_gpu(state, path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:1")
        torch.save(state, path)
    assert b"cuda:1" in path.read_bytes()


SAVERS = {
    **{
        key: lambda s, p, key=key: torch.save({key: s, "epoch": 3}, p)
        for key in ("state_dict", "model", "params", "params_ema")
    },
    "training state": lambda s, p: torch.save(
        {"model": s, "optimizer": {"state": {}}, "args": argparse.Namespace(a=1)}, p
    ),
    "parallel": lambda s, p: torch.save(renamed(s, "module."), p),
    "compiled and parallel": lambda s, p: torch.save({"state_dict": renamed(s, "_orig_mod.module.")}, p),
    "compiled part": lambda s, p: torch.save({k.replace("0.", "0._orig_mod."): v for k, v in s.items()}, p),
    "half": lambda s, p: torch.save({k: v.half() if v.is_floating_point() else v for k, v in s.items()}, p),
    "gpu": as_if_from_a_gpu,
    "old format": lambda s, p: torch.save(s, p, _use_new_zipfile_serialization=False),
    "safetensors": safetensors.torch.save_file,
}


@pytest.mark.parametrize("kind", SAVERS)
def test_checkpoints(tmp_path, kind):
    state = network().half().float().state_dict()
    path = tmp_path / ("mes poids é.SAFETENSORS" if kind == "safetensors" else "mes poids é.PTH")
    SAVERS[kind](state, path)
    model = network()
    load_weights(model, path)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            lambda s: {k: v for k, v in s.items() if k != "0.bias"} | {"head.bias": s["0.bias"]},
            "missing 0.bias; extra head.bias",
        ),
        (lambda s: s | {"0.bias": torch.zeros(5)}, r"0.bias \(\(5,\), not \(2,\)\)"),
        (lambda s: s | {"0.bias": s["0.bias"] * 1j}, "complex64, not torch.float32"),
        (lambda s: {"params": s, "params_ema": s}, "holds params, params_ema; choose the weights with --weights-key"),
        (lambda s: network(), r"pickled torch.nn.*Sequential.*save only the model's state_dict"),
        (lambda s: [1, 2], "holds a list"),
    ],
)
def test_checkpoints_that_do_not_fit(tmp_path, content, message):
    torch.save(content(network().state_dict()), tmp_path / "w.pt")
    with pytest.raises(InputError, match=message):
        load_weights(network(), tmp_path / "w.pt")


def test_chosen_entry_and_tied_weights(tmp_path):
    def tied():
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
        model[1].weight = model[0].weight
        return model

    saved, model = tied(), tied()
    safetensors.torch.save_model(saved, tmp_path / "w.safetensors")
    load_weights(model, tmp_path / "w.safetensors")
    assert torch.equal(model[1].weight, saved[1].weight)
    torch.save({"params": tied().state_dict(), "params_ema": saved.state_dict()}, tmp_path / "w.pt")
    load_weights(model := tied(), tmp_path / "w.pt", "params_ema")
    assert torch.equal(model[1].bias, saved[1].bias)


GREY = np.random.default_rng(0).integers(256, size=(16, 20), dtype=np.uint8)
CLEAN = np.broadcast_to(GREY / np.float32(255), (1, 3, 16, 20)).copy()


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).convert("RGB").save(path, exif=exif)


def saving(array):
    def save(path):
        with path.open("wb") as file:
            np.save(file, array)

    return save


INPUTS = {
    "double.npy": saving(CLEAN.astype(np.float64)),
    "fortran.npy": saving(np.asfortranarray(CLEAN)),
    "big-endian.NPY": saving(CLEAN.astype(">f4")),
    "no batch axis.npy": saving(CLEAN[0]),
    "archive.npz": lambda path: np.savez_compressed(path, image=CLEAN),
    "grey.png": Image.fromarray(GREY).save,
    "été=colour.PNG": Image.fromarray(GREY).convert("RGB").save,
    "opaque.png": Image.fromarray(GREY).convert("RGBA").save,
    "palette.gif": Image.fromarray(GREY).convert("P").save,
    "16-bit.png": Image.fromarray(GREY.astype(np.uint16) * 257).save,
    "16-bit.tiff": Image.fromarray(GREY.astype(np.uint16) * 257).save,
    "16-bit.pgm": Image.fromarray(GREY.astype(np.uint16) * 257).save,
    "rotated.png": rotated,
}


@pytest.mark.parametrize("name", INPUTS)
def test_inputs(blockwave, name):
    from blockwave.cli.inputs import read_inputs
    from blockwave.cli.inputs.examples import example_arguments

    INPUTS[name](Path(name))
    (example,) = example_arguments(runpy.run_path("nets.py")["small"](), read_inputs([name]))
    assert example.dtype == torch.float32
    assert_close(example, CLEAN, 1e-7)
    onnx.save(single_node_model(CLEAN.shape, np.ones((3, 1, 1, 1)), [0] * 4, 3), "m.onnx")
    blockwave("run m.onnx -o", "the résultat.NPY", "-i", name)
    assert_close(np.load("the résultat.NPY"), CLEAN)


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("clear.png", Image.new("RGBA", (20, 16), (9, 9, 9, 128)).save, "has transparent pixels"),
        (
            "stack.tiff",
            lambda p: Image.fromarray(GREY).save(p, save_all=True, append_images=[Image.fromarray(GREY)]),
            "several pictures",
        ),
        ("pixels.npy", saving((CLEAN * 255).astype(np.uint8)), "uint8"),
        ("objects.npy", saving(np.array([{}])), "Object arrays cannot be loaded"),
        ("empty.npy", saving(CLEAN[:, :, :0]), "(1, 3, 0, 20)"),
        ("odd.npy", saving(CLEAN[:, :, 1:]), "(1, 3, 15, 20)"),
        ("text.png", lambda p: p.write_text("text"), "cannot identify"),
    ],
)
def test_inputs_that_are_ambiguous_or_wrong(blockwave, name, save, message):
    save(Path(name))
    onnx.save(single_node_model(CLEAN.shape, np.ones((3, 1, 1, 1)), [0] * 4, 3), "m.onnx")
    for command in ("run m.onnx -o y.npy -i", "export nets.py:small -o y.onnx -i"):
        assert message in blockwave(command, name, code=2)


def test_opaque_alpha_reaches_a_model_that_takes_it(blockwave):
    Image.fromarray(GREY).convert("RGBA").save("x.png")
    blockwave("export nets.py:small --arg channels=4 -i x.png -o m.onnx")
    Path("m.onnx.json").write_text("{}")  # some models ship their settings under this name
    assert load("m.onnx").inputs[0].shape == (1, 4, 16, 20)


def test_named_inputs_before_further_ones(blockwave):
    Path("more.py").write_text(
        "import torch\nclass Net(torch.nn.Module):\n def forward(self, a, b, *rest): return a - b"
    )
    np.save("a.npy", np.ones(3))
    np.save("b.npy", np.ones(1))
    blockwave("export more.py:Net -i b=b.npy -i a=a.npy -o m.onnx")
    assert [(spec.name, spec.shape) for spec in load("m.onnx").inputs] == [("a", (3,)), ("b", (1,))]


def test_dict_of_inputs(blockwave):
    Path("by_key.py").write_text(
        "import torch\nclass Net(torch.nn.Module):\n def forward(self, batch): return batch['a'] - batch['b']"
    )
    np.savez("in.npz", b=np.ones(2), a=np.arange(2.0))
    blockwave("export by_key.py:Net -i in.npz -o m.onnx")
    assert "passed" in blockwave("validate by_key.py:Net m.onnx -i in.npz")
    blockwave("run m.onnx -i in.npz -o y.npy")
    assert np.load("y.npy").tolist() == [-1, 0]


@pytest.mark.parametrize("compiled", [True, False])
def test_external_data(blockwave, monkeypatch, compiled):
    folder = Path("un dossier é")
    folder.mkdir()
    model = single_node_model(CLEAN.shape, np.full((3, 1, 1, 1), 2), [0] * 4, 3)
    onnx.save(model, folder / "M.ONNX", "protobuf", save_as_external_data=True, size_threshold=0, location="weights")
    monkeypatch.setattr("blockwave.plugins.cpu.is_compiled", lambda: compiled)
    assert_close(load(folder / "M.ONNX").run(CLEAN)[0], 2 * CLEAN)
    blockwave("optimize -o whole.onnx", folder / "M.ONNX")
    (folder / "weights").unlink()
    assert_close(load("whole.onnx").run(CLEAN)[0], 2 * CLEAN)
    assert "weights" in blockwave("run -i x.npy -o y.npy", folder / "M.ONNX", code=2)


@needs_tensorrt
def test_engine_from_external_data(tmp_path):
    folder = tmp_path / "un dossier é"
    folder.mkdir()
    weight = np.random.default_rng(0).random((3, 1, 3, 3), np.float32)
    model = single_node_model(CLEAN.shape, weight, [0] * 4, 3)
    onnx.save(model, folder / "M.ONNX", "protobuf", save_as_external_data=True, size_threshold=0, location="weights")
    build_engine(folder / "M.ONNX", folder / "m.engine")
    assert weight.tobytes() in (folder / "m.engine").read_bytes()
