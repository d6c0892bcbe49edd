"""Arguments, images and checkpoints that are easily misread come out right, or are refused by name."""

import math
import runpy
import struct
import zlib
from inspect import Parameter
from pathlib import Path
from typing import Literal

import numpy as np
import onnx
import pytest
import tifffile
import torch
from PIL import Image
from torch import nn

from blockwave import InputError
from blockwave.cli.console import noting
from blockwave.cli.inputs import read_inputs
from blockwave.export.loading import load_model
from blockwave.export.loading._arguments import parse_argument
from blockwave.export.loading._checkpoints import load_weights


def parsed(text, **hints):
    return parse_argument("p", text, Parameter("p", Parameter.KEYWORD_ONLY, **hints))


@pytest.mark.parametrize(
    ("text", "hints", "value"),
    [
        *((text, {}, False) for text in ("false", "FALSE", "False", " false\r")),
        *((text, {}, None) for text in ("null", "none", "None", "NULL")),
        ("tRUE", {}, True),
        ("1e-3", {}, 0.001),
        ("-Inf", {}, -math.inf),
        ("NaN", {}, math.nan),
        ('[true, {"a": null, "false": -inf}]', {}, [True, {"a": None, "false": -math.inf}]),
        ("{causal: false, act: relu}", {}, {"causal": False, "act": "relu"}),
        ("3,5", {}, (3, 5)),
        *((text, {}, text) for text in ("same", "", "a/b.pt", "a,b", "007", "true story")),
        ('"false"', {}, "false"),
        ("'no'", {"annotation": bool}, "no"),
        ("off", {"annotation": bool}, False),
        ("Yes", {"default": False}, True),
        ("no", {"annotation": "bool | None"}, False),
        ("[on, off]", {"annotation": list[bool]}, [True, False]),
        ("no", {"default": "en"}, "no"),
        ("false", {"annotation": str}, "false"),
        ("1.10", {"annotation": str | None}, "1.10"),
        ("null", {"annotation": str | None}, None),
        ("2024", {"annotation": Path}, "2024"),
        ("1.10", {"default": "2"}, "1.10"),
        ("1", {"default": "same"}, 1),
        ("1", {"annotation": str | int}, 1),
        ("false", {"default": "auto"}, False),
        ("none", {"default": "batch"}, "none"),
        ("None", {"default": "batch"}, None),
        ("none", {"annotation": Literal["none", "mean"]}, "none"),
    ],
)
def test_argument(text, hints, value):
    assert repr(parsed(text, **hints)) == repr(value)


@pytest.mark.parametrize(
    ("text", "hints", "message"),
    [
        ("flase", {"annotation": bool}, "must be bool"),
        ("0.5x", {"annotation": float | None}, "must be float"),
        ("[1, 2", {"annotation": list[int]}, "must be list"),
    ],
)
def test_argument_that_is_ambiguous_or_wrong(text, hints, message):
    with pytest.raises(InputError, match=message):
        parsed(text, **hints)


def test_switch_that_may_be_text_is_passed_with_a_warning(blockwave):
    Path("mode.py").write_text("from torch import nn\ndef net(mode): return {'off': nn.ReLU()}[mode]")
    assert "for a bool, write true or false" in blockwave("export mode.py:net --arg mode=off -i x.npy -o m.onnx")


def test_false_reaches_the_factory(blockwave):
    Path("sign.py").write_text("from torch import nn\ndef net(rectify): return nn.ReLU() if rectify else nn.Tanh()")
    blockwave("export sign.py:net --arg rectify=false -i x.npy -o m.onnx")
    assert [node.op_type for node in onnx.load("m.onnx").graph.node] == ["Tanh"]


def tiff(bits, data, photometric=1):
    """Two pixels, at depths that no library here writes."""
    tags = {256: 2, 257: 1, 258: bits, 259: 1, 262: photometric, 273: 8, 277: 1, 278: 1, 279: len(data)}
    directory = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    content = b"II*\0" + struct.pack("<I4sH", 12, data, len(tags)) + directory + bytes(4)
    return lambda path: path.write_bytes(content)


def png(bits, data, colour=0, **chunks):
    chunks = {"IHDR": struct.pack(">IIBB3x", 2, 1, bits, colour), **chunks, "IDAT": zlib.compress(b"\0" + data)}
    content = b"\x89PNG\r\n\x1a\n"
    for name, body in (chunks | {"IEND": b""}).items():
        content += struct.pack(">I", len(body)) + name.encode() + body
        content += struct.pack(">I", zlib.crc32(name.encode() + body))
    return lambda path: path.write_bytes(content)


def by_tifffile(pixels, dtype, **options):
    return lambda path: tifffile.imwrite(path, np.array(pixels, dtype), **options)


def raw(content):
    return lambda path: path.write_bytes(content)


WHITE_THEN_BLACK = {
    "12.tif": tiff(12, b"\xff\xf0\x00"),
    "4.tif": tiff(4, b"\xf0"),
    "4 inverted.tif": tiff(4, b"\x0f", 0),
    "8 inverted.tif": by_tifffile([[0, 255]], "u1", photometric="miniswhite"),
    "16 inverted.tif": by_tifffile([[0, 65535]], "u2", photometric="miniswhite"),
    "16 inverted, deflated.tif": by_tifffile([[0, 65535]], "u2", photometric="miniswhite", compression="zlib"),
    "16 big-endian.tif": by_tifffile([[65535, 0]], "u2", byteorder=">"),
    "16 colour.tif": by_tifffile([[[65535] * 3, [0] * 3]], "u2", photometric="rgb"),
    "float.tif": by_tifffile([[1, 0]], "f4"),
    "cmyk.tif": by_tifffile([[[0] * 4, [0, 0, 0, 255]]], "u1", photometric="separated"),
    "100.pgm": raw(b"P5 2 1 100 \x64\0"),
    "1023.pgm": raw(b"P5 2 1 1023 \x03\xff\0\0"),
    "text.pgm": raw(b"P2 2 1 4095 4095 0 "),
    "1023.ppm": raw(b"P6 2 1 1023 " + b"\x03\xff" * 3 + bytes(6)),
    "bits.pbm": raw(b"P1 2 1 0 1 "),
    "significant bits.png": png(16, b"\xff\xff\0\0", sBIT=b"\x0c"),
    "unused transparency.png": png(16, b"\xff\xff\0\0", tRNS=b"\0\7"),
    "2.png": png(2, b"\xc0"),
    "lossless.webp": lambda path: Image.fromarray(np.uint8([[255, 0]])).save(path, lossless=True),
}


def read(folder, name, save):
    save(folder / name)
    return read_inputs([str(folder / name)])[0].array


@pytest.mark.parametrize("name", WHITE_THEN_BLACK)
def test_white_is_one_and_black_is_zero(tmp_path, capsys, name):
    pixels = read(tmp_path, name, WHITE_THEN_BLACK[name])
    assert pixels.dtype == np.float32
    assert pixels.reshape(-1, 2).tolist() in ([[1, 0]], [[1, 0]] * 3)
    assert ("note:" in capsys.readouterr().err) == (name in ("16 colour.tif", "cmyk.tif", "1023.ppm"))


@pytest.mark.parametrize(
    ("bits", "data"), [(1, b"\x80"), (2, b"\xc0"), (4, b"\xf0"), (8, b"\xff\0"), (16, b"\xff\xff\0\0")]
)
def test_transparent_grey_level(tmp_path, bits, data):
    pixels = read(tmp_path, "a.png", png(bits, data, tRNS=struct.pack(">H", 2**bits - 1)))
    assert pixels.reshape(2, 2).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("a.tif", by_tifffile([[-128, 127]], "i1"), "signed"),
        ("a.tif", by_tifffile([[-1, 1]], "i2"), "signed"),
        ("a.tif", by_tifffile([[0, 1]], "u4"), "32-bit"),
        ("a.tif", by_tifffile([[0, 1]], "f4", photometric="miniswhite"), "white at 0"),
        ("a.tif", by_tifffile(np.ones((3, 2, 2)), "u2", photometric="rgb", planarconfig="separate"), "separate planes"),
        ("a.png", png(16, bytes(12), colour=2, tRNS=b"\1" * 6), "transparent colour"),
    ],
)
def test_image_with_no_agreed_reading(tmp_path, name, save, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, save)


def damage(path, bytes_in_it):
    content = path.read_bytes()
    assert bytes_in_it in content
    path.write_bytes(content.replace(bytes_in_it, bytes(len(bytes_in_it))))


@pytest.mark.parametrize("name", ["w.pth", "m.pt2", "x.npz", "x.png"])
def test_damaged_and_truncated_files(tmp_path, name):
    model, path = nn.Linear(64, 64), tmp_path / name
    weight = model.weight.detach().numpy()
    save, open_it = {
        "w.pth": (lambda: torch.save(model.state_dict(), path), lambda: load_weights(model, path)),
        "m.pt2": (
            lambda: torch.export.save(torch.export.export(model, (torch.ones(64),)), path),
            lambda: load_model(str(path)),
        ),
        "x.npz": (lambda: np.savez(path, x=weight), lambda: read_inputs([str(path)])),
        "x.png": (lambda: Image.fromarray(weight.view(np.uint8)).save(path), lambda: read_inputs([str(path)])),
    }[name]
    save()
    whole = path.read_bytes()
    damage(path, whole[5000:5016] if name == "x.png" else weight.tobytes()[-16:])
    with pytest.raises(InputError, match="checksum"):
        open_it()
    for kept in (100, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:kept])
        with pytest.raises(InputError, match=r"cut short|(?i:truncated)"):
            open_it()


def test_truncated_checkpoint_in_the_old_format(tmp_path):
    model, path = nn.Linear(64, 64), tmp_path / "w.pth"
    torch.save(model.state_dict(), path, _use_new_zipfile_serialization=False)
    whole = path.read_bytes()
    for kept in (0, 1, 20, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:kept])
        with pytest.raises(InputError, match=r"cut short|damaged|unexpected EOF"):
            load_weights(model, path)


def test_checkpoint_saved_without_checksums(tmp_path):
    saved, model = nn.Linear(2, 2), nn.Linear(2, 2)
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(saved.state_dict(), tmp_path / "w.pth")
    finally:
        torch.serialization.set_crc32_options(True)
    load_weights(model, tmp_path / "w.pth")
    assert torch.equal(model.weight, saved.weight)


@pytest.mark.parametrize(
    ("key", "wrapped"),
    [
        ("model_ema", lambda state: {"model_ema": state}),
        ("teacher", lambda state: {"teacher": {f"module.{name}": value for name, value in state.items()}}),
        ("ema.shadow", lambda state: {"ema": {"decay": 0.9, "shadow": state}}),
        ("averages.0", lambda state: {"averages": [state]}),
    ],
)
def test_second_set_of_weights_is_announced(tmp_path, capsys, key, wrapped):
    first, second, model = (nn.Linear(2, 2) for _ in range(3))
    unrelated = {"critic": nn.Linear(2, 3).state_dict(), "optimizer": {"state": {}}}
    torch.save({"model": first.state_dict(), **wrapped(second.state_dict()), **unrelated}, tmp_path / "w.pth")
    with noting("blockwave.export"):
        load_weights(model, tmp_path / "w.pth")
        assert torch.equal(model.weight, first.weight)
        load_weights(model, tmp_path / "w.pth", key)
        assert torch.equal(model.weight, second.weight)
    (message,) = capsys.readouterr().err.splitlines()
    assert f"'model' of {tmp_path / 'w.pth'}; '{key}' also holds" in message


def test_the_choice_of_weights_is_a_note_on_the_command_line(blockwave):
    state = runpy.run_path("nets.py")["small"]().state_dict()
    torch.save({"model": state, "model_ema": state}, "w.pth")
    output = blockwave("export nets.py:small -w w.pth -i x.npy -o m.onnx")
    assert "note: took the weights in 'model'" in output
    assert "--weights-key" in output
