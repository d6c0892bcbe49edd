"""WAV and FLAC files in and out, as people save them and as models take them."""

import io
import struct
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
import torch
from onnx import helper
from PIL import Image
from scipy.io import wavfile
from torch import nn

from blockwave import InputError
from blockwave.cli.inputs import read_inputs
from blockwave.cli.inputs.examples import example_arguments
from blockwave.runtime import validate
from blockwave.signature import Axis, write_metadata
from tests.support import Binary, Function

pytestmark = pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
RATE, LENGTH = 22050, 5000
# (channels, samples), in steps that 8 bits can hold.
STEREO = np.random.default_rng(0).integers(-128, 128, (2, LENGTH)).astype(np.float32) / 128
MONO, MIXED = STEREO[:1], STEREO.mean(0, keepdims=True)


def encoded(samples=STEREO, format="WAV", subtype=None, rate=RATE, **options):
    soundfile.write(file := io.BytesIO(), samples.T, rate, subtype, format=format, **options)
    return file.getvalue()


def by_wave(width):
    """From the standard library, so that soundfile is not checked against itself."""
    levels = (STEREO.T.ravel() * 128).astype(int)
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((2, width, RATE, 0, "NONE", ""))
        writer.writeframes(b"".join(bytes(width - 1) + bytes([(n + 128 * (width == 1)) % 256]) for n in levels))
    return file.getvalue()


def streamed(whole, data):
    content = by_wave(2)
    return content[:4] + struct.pack("<I", whole) + content[8:40] + struct.pack("<I", data) + content[44:]


def streamed_flac():
    """With no count of samples and no checksum in its header."""
    content = encoded(format="FLAC")
    return content[:22] + bytes(20) + content[42:]


def tagged():
    content, tag = by_wave(2), b"note\3\0\0\0abc\0"
    body = content[8:36] + tag + content[36:] + tag
    return b"RIFF" + struct.pack("<I", len(body)) + body


FILES = {
    **{f"{8 * width} bits.wav": lambda width=width: by_wave(width) for width in (1, 2, 3, 4)},
    **{f"{kind}.wav": lambda kind=kind: encoded(subtype=kind) for kind in ("FLOAT", "DOUBLE")},
    **{f"{kind}.FLAC": lambda kind=kind: encoded(STEREO, "FLAC", kind) for kind in ("PCM_S8", "PCM_16", "PCM_24")},
    "extensible é.WAV": lambda: encoded(STEREO, "WAVEX", "PCM_24"),
    "rf64.wav": lambda: encoded(format="RF64"),
    "big-endian.wav": lambda: encoded(endian="BIG"),
    "tagged.wav": tagged,
    "length 0.wav": lambda: streamed(0, 0),
    "never closed.wav": lambda: streamed(36, 0),
    "length -1.wav": lambda: streamed(2**32 - 1, 2**32 - 1),
    "length 2 GiB.wav": lambda: streamed(0x7FFFF024, 0x7FFFF000),
    "ID3 tag at the end.flac": lambda: encoded(format="FLAC") + b"TAG" + bytes(125),
    "streamed.flac": streamed_flac,
    "misnamed.wav": lambda: encoded(format="FLAC"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_encoding_gives_the_same_samples(tmp_path, capsys, name):
    (tmp_path / name).write_bytes(FILES[name]())
    (given,) = read_inputs([str(tmp_path / name)])
    np.testing.assert_array_equal(given.array, STEREO, strict=True)
    assert given.recording.rate == RATE
    assert ("despite its name" in capsys.readouterr().err) == (name == "misnamed.wav")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.wav", lambda: b"", "it is empty"),
        ("a.wav", lambda: encoded(STEREO[:, :0]), "holds no samples"),
        ("a.wav", lambda: b"<html>Not found</html>", "not WAV or FLAC audio"),
        ("a.wav", lambda: encoded(format="OGG"), "it is OGG audio"),
        ("a.ogg", lambda: encoded(format="OGG"), "WAV or FLAC"),
        ("a.wav", lambda: encoded(STEREO * np.nan, subtype="FLOAT"), "NaN"),
        ("a.flac", lambda: streamed_flac()[:-50], "cut short"),
        ("a.flac", lambda: (f := encoded(format="FLAC"))[:20] + bytes([f[20] | 1]) + f[21:], "FLAC of 32 bits"),
    ],
)
def test_file_that_is_no_recording(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content())
    with pytest.raises(InputError, match=message):
        read_inputs([str(tmp_path / name)])


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "RF64", "FLAC"])
def test_truncated_file(tmp_path, format):
    whole, path = encoded(format=format), tmp_path / ("a.flac" if format == "FLAC" else "a.wav")
    for kept in (6, 20, 30, 44, 86, 110, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:kept])
        with pytest.raises(InputError, match="cut short"):
            read_inputs([str(path)])


def recording(samples, name="in.wav", rate=RATE):
    Path(name).write_bytes(encoded(samples, subtype="FLOAT", rate=rate))
    return name


def only(shape):
    return Function(lambda x: x if x.shape == shape else x.no_such_thing)


FITS = [
    (MONO, MONO[0], "(samples)"),
    (MONO, MONO, "(batch, samples)"),
    (MONO, MONO[None], "(batch, channels, samples)"),
    (MONO, MONO.T[None], "(batch, samples, channels)"),
    (MONO, MONO.repeat(2, 0)[None], "repeated in both channels"),
    (STEREO, STEREO[None], "(batch, channels, samples)"),
    (STEREO, STEREO.T[None], "(batch, samples, channels)"),
    (STEREO, STEREO, "(channels, samples)"),
    (STEREO, STEREO.T, "(samples, channels)"),
    (STEREO, MIXED, "averaged to mono"),
    (STEREO, MIXED[None], "averaged to mono"),
    (STEREO.repeat(3, 0), STEREO.repeat(3, 0)[None], "6 channels"),
]


def write_model(shape, gains=None, axes=None):
    """Multiplies its input by each of `gains`, which may add axes."""
    gains = {name: np.asarray(gain, np.float32) for name, gain in (gains or {"y": 1}).items()}
    graph = helper.make_graph(
        [helper.make_node("Mul", ["x", f"{name}.gain"], [name]) for name in gains],
        "gains",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in gains],
        [onnx.numpy_helper.from_array(gain, f"{name}.gain") for name, gain in gains.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    write_metadata(model, axes or {}, [], [])
    onnx.save(model, "m.onnx")


@pytest.mark.parametrize(("stored", "expected", "remark"), FITS)
def test_audio_is_fitted_to_the_models_axes(blockwave, capsys, stored, expected, remark):
    (example,) = example_arguments(only(expected.shape), read_inputs([recording(stored)]))
    np.testing.assert_array_equal(example, expected, strict=True)
    assert remark in capsys.readouterr().err
    for shape in (expected.shape, ["n" if size == LENGTH else size for size in expected.shape]):
        write_model(shape)
        assert remark in blockwave("run m.onnx -i in.wav -o y.npy")
        np.testing.assert_array_equal(np.load("y.npy"), expected, strict=True)


def test_each_input_gets_its_own_axes(blockwave):
    given = read_inputs([recording(MONO), recording(MONO, "room.wav")])
    model = Binary(lambda x, k: only((1, 1, LENGTH))(x) + only((LENGTH,))(k))
    assert [tensor.ndim for tensor in example_arguments(model, given)] == [3, 1]
    assert example_arguments(nn.Conv1d(1, 1, 3), given[:1])[0].ndim == 3
    with pytest.raises(InputError, match=r"in.wav was also tried as \(1, 1, 5000\)"):
        example_arguments(nn.Conv1d(80, 1, 3), given[:1])
    with pytest.raises(InputError, match=r"22050 Hz, room\.wav is at 8000 Hz"):
        read_inputs(["in.wav", recording(MONO, "room.wav", 8000)])


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, 2, 4000), "has 5000 samples, but input 'x' takes (1, 2, 4000), with at most 4000"),
        ((1, 80, "frames"), "has 2 channels"),
        ((4, 2, "n"), "one recording"),
        ((1, 3, "h", "w"), "no waveform"),
    ],
)
def test_audio_that_does_not_fit(blockwave, shape, message):
    write_model(shape)
    assert message in blockwave("run m.onnx -o y.wav -i", recording(STEREO), code=2)


def written(name, rate=RATE):
    found_rate, samples = wavfile.read(name) if name.lower().endswith(".wav") else soundfile.read(name)[::-1]
    assert found_rate == rate
    return samples.T


@pytest.mark.parametrize("shape", [(1, 2, 6000), ("b", "n", 2)])
@pytest.mark.parametrize("name", ["y.WAV", "y.flac"])
def test_padding_is_taken_off_again_and_the_rate_is_kept(blockwave, shape, name):
    write_model(shape, axes={"n": Axis(1500, None, 1500)})
    assert "padded with 1000 samples" in blockwave("run m.onnx -i", recording(STEREO), "-o", name)
    np.testing.assert_array_equal(written(name), STEREO)


def test_a_file_for_each_source_and_each_output(blockwave):
    write_model((1, 2, "n"), {"stems": np.reshape([0.5, 0.25, -0.5], (1, 3, 1, 1)), "rest/all": 0.125})
    assert "as 3 sources of 2 channels" in blockwave("run m.onnx -o out/y.wav -i", recording(STEREO))
    gains = {"y-stems-0.wav": 0.5, "y-stems-1.wav": 0.25, "y-stems-2.wav": -0.5, "y-rest_all.wav": 0.125}
    assert {file.name for file in Path("out").iterdir()} == set(gains)
    for name, gain in gains.items():
        np.testing.assert_array_equal(written(f"out/{name}"), gain * STEREO)


def test_nothing_is_clipped(blockwave):
    write_model((1, 2, "n"), {"y": 3})
    assert "peaks at 3 times full scale" in blockwave("run m.onnx -o y.wav -i", recording(STEREO))
    np.testing.assert_array_equal(written("y.wav"), 3 * STEREO)
    assert "would clip" in blockwave("run m.onnx -i in.wav -o y.flac", code=2)
    assert not Path("y.flac").exists()


@pytest.mark.parametrize(("gain", "message"), [(np.nan, "NaN"), (np.ones((80, 1)), "no waveform")])
def test_output_that_is_no_sound(blockwave, gain, message):
    write_model((1, "n"), {"y": gain})
    assert message in blockwave("run m.onnx -o y.wav -i", recording(MONO), code=2)


def test_audio_from_an_array_needs_its_rate(blockwave):
    write_model((1, "n"))
    np.save("x.npy", MONO)
    assert "--sample-rate" in blockwave("run m.onnx -i x.npy -o y.wav", code=2)
    blockwave("run m.onnx -i x.npy -o y.wav --sample-rate 8000")
    np.testing.assert_array_equal(written("y.wav", 8000), MONO[0])


@pytest.mark.thorough
def test_the_other_commands_take_audio(blockwave):
    Path("echo.py").write_text("from torch import nn\ndef net(taps=5): return nn.Conv1d(2, 2, taps, padding='same')")
    blockwave("deploy echo.py:net --no-engine -o out -i", recording(STEREO))
    # The file's own axes count: PyTorch would take this one unpadded.
    shorter = recording(MONO[:, :4000], "short.wav")
    for command in ("validate echo.py:net", "bench --seconds 0", "optimize -o fast.onnx"):
        assert "= (1, 2, 5000), repeated in both channels, padded" in blockwave(f"{command} out/model.onnx -i", shorter)
    assert "d.png shows" in blockwave(
        "validate echo.py:net out/model.onnx --arg taps=7 -i in.wav --picture d.png", code=1
    )


@pytest.mark.parametrize("shape", [(LENGTH,), (1, 2, LENGTH), (1, LENGTH, 2), (1, 2, 2, LENGTH)])
def test_picture_of_audio_shows_when_and_at_what_pitch_it_differs(blockwave, shape):
    write_model(shape)
    time = torch.arange(LENGTH)
    whistle = 0.01 * torch.sin(2 * torch.pi * time / 8) * (time > LENGTH // 2)
    model = Function(lambda x: x + (whistle[:, None] if shape[-1] == 2 else whistle))
    report = validate(model, "m.onnx", (torch.randn(shape),), picture="d.png")
    difference = np.asarray(Image.open(report.picture).convert("L"))[-257:, -512:]
    assert not difference[:, :220].any()
    # An eighth of the sample rate is a quarter of the way up.
    assert set(difference[:, 300:480].argmax(0)) == {192}
