"""Checkpoints as training frameworks save them load, and none of their code runs."""

import argparse
import collections
import datetime
import enum
import functools
import pickle
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from blockwave import InputError
from blockwave.cli.console import noting
from blockwave.export.loading._checkpoints import load_weights


def network():
    return nn.Sequential(nn.Conv1d(2, 2, 3), nn.BatchNorm1d(2), nn.Linear(2, 2, dtype=torch.complex64))


def under(prefix, state):
    return {prefix + name: value for name, value in state.items()}


@pytest.fixture
def loading(tmp_path, capsys):
    """Saves a checkpoint, checks that a new model gets the weights of `saved` from it, and returns the notes."""

    def load(content, saved, make=network, key=None, **options):
        torch.save(content, tmp_path / "last.ckpt", **options)
        sys.modules.pop("settings", None)
        with noting("blockwave.export"):
            load_weights(model := make(), tmp_path / "last.ckpt", key)
        torch.testing.assert_close(list(model.parameters()), list(saved.parameters()), rtol=0, atol=0)
        return capsys.readouterr().err

    return load


def objects_of_a_missing_package():
    """Like a configuration library's: containers of their own, with slots, enums and a link to the parent."""
    module = sys.modules["settings"] = types.ModuleType("settings")
    module.Mode = enum.Enum("Mode", "FAST", module="settings")
    for name, base, body in [("Node", object, {}), ("Table", dict, {}), ("Row", list, {"__slots__": ("parent",)})]:
        setattr(module, name, type(name, (base,), {"__module__": "settings", **body}))
    node, row = module.Node(), module.Row([1, 2])
    node.content, row.parent = collections.defaultdict(list, rows=row), node
    return module.Table(node=node, row=row, modes={module.Mode.FAST: module.Node})


@pytest.mark.parametrize("options", [{}, {"_use_new_zipfile_serialization": False}, {"pickle_protocol": 5}], ids=str)
def test_lightning_checkpoint_with_other_objects(loading, options):
    saved = network()
    content = {
        "state_dict": under("model.", saved.state_dict(keep_vars=True)) | {"loss.weight": torch.ones(2)},
        "callbacks": {"best": np.float64(0.5), "history": np.arange(3), "folder": Path("runs"), "seen": {1, 2}},
        "args": argparse.Namespace(started=datetime.datetime.now(datetime.UTC), act=functools.partial(torch.relu)),
        "hyper_parameters": objects_of_a_missing_package(),
        "model": {"width": 2},
    }
    notes = loading(content, saved, **options)
    assert "took 'model.*' of" in notes
    assert "left out loss.weight" in notes
    assert "ran none of them" in notes


def test_settings_that_refer_to_their_parent(loading):
    saved, settings = network(), {"folder": Path("runs")}
    settings["optimizer"] = {"parent": settings}
    loading({"state_dict": saved.state_dict(), "model": settings}, saved)


def test_every_kind_of_tensor_is_read_beside_other_objects(tmp_path):
    def holder(fill):
        model, values = nn.Module(), fill * torch.arange(6.0).reshape(2, 3)
        marked = values.clone()
        marked.origin = Path("x")
        kinds = [values.T, values[1], (values * 1j).conj(), values.bfloat16(), values.to(torch.uint16), marked]
        for index, tensor in enumerate([*kinds, nn.Parameter(values).data, values > 2]):
            model.register_buffer(f"b{index}", tensor)
        return model

    saved, model = holder(1), holder(0)
    torch.save(objects_of_a_missing_package() | {"model": saved.state_dict(keep_vars=True)}, tmp_path / "w.pt")
    del sys.modules["settings"]
    load_weights(model, tmp_path / "w.pt")
    assert [b.tolist() for b in model.buffers()] == [b.tolist() for b in saved.buffers()]


@pytest.mark.parametrize(("stored", "own"), [("model.net.", ""), ("", "net"), ("model.", "net"), ("a.net.", "net")])
def test_wrapper_on_either_side(loading, stored, own):
    saved, make = network(), lambda: nn.ModuleDict({own: network()}) if own else network()
    assert "note: took" in loading(under(stored, saved.state_dict()), saved, make)


def test_two_prefixes_that_fit_are_the_users_choice(loading):
    first, average = network(), network()
    state = under("model.", first.state_dict()) | under("ema.module.", average.state_dict())
    content = {"state_dict": state, "ema": {"decay": 0.9}}
    with pytest.raises(InputError, match="under model, ema; choose with --weights-key"):
        loading(content, first)
    for key, saved in [("model", first), ("ema", average), ("state_dict.ema.module", average)]:
        loading(content, saved, key=key)
    with pytest.raises(InputError, match="under model, ema"):
        loading(under("model.", first.state_dict()) | under("ema.", dict(average.named_parameters())), first)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda s: under("model.", s | {"3.bias": torch.ones(2)}), "under 'model.' does not fit the model: extra 3.b"),
        (lambda s: under("model.", {k: v for k, v in s.items() if k != "0.bias"}), "model: missing 0.bias$"),
        (lambda s: s | {"loss.weight": torch.ones(2)}, "extra loss.weight"),
        (lambda s: s | under("ema.", s), "extra ema.0.weight"),
        (lambda s: s | {"0.bias": np.ones(2)}, r"0.bias \(a pickled numpy"),
        (lambda s: {"model": network(), "epoch": 1}, "holds a pickled torch.nn.modules.container.Sequential"),
    ],
)
def test_near_misses_do_not_load(loading, content, message):
    with pytest.raises(InputError, match=message):
        loading(content(network().state_dict()), network())


class Versioned(nn.Linear):
    def state_dict(self, *args, **kwargs):
        return super().state_dict(*args, **kwargs) | {"_metadata": {"activation": nn.functional.gelu, "version": 1}}


@pytest.mark.parametrize("make", [Versioned, nn.Linear])
@pytest.mark.parametrize("save", [Versioned, nn.Linear])
def test_metadata_entry_on_either_side(loading, save, make):
    saved = save(2, 2)
    loading(saved.state_dict(), saved, lambda: make(2, 2))


def test_a_models_own_state_is_never_replaced_by_a_stand_in(loading):
    class Scaled(nn.Linear):
        def get_extra_state(self):
            return {"scale": np.float64(2)}

        def set_extra_state(self, state):
            self.scale = state["scale"]

    with pytest.raises(InputError, match=r"_extra_state \(a pickled numpy"):
        loading(Scaled(2, 2).state_dict(), None, lambda: Scaled(2, 2))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_files_that_are_not_from_torch_save(tmp_path):
    torch.jit.trace(nn.Linear(2, 2), torch.ones(2)).save(tmp_path / "script.pt")
    (tmp_path / "plain.pt").write_bytes(pickle.dumps(network().state_dict()))
    for name, message in [("script.pt", "it is TorchScript"), ("plain.pt", "not written by torch.save")]:
        with pytest.raises(InputError, match=message):
            load_weights(network(), tmp_path / name)


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("is_archive", [True, False])
def test_no_code_of_the_file_runs(tmp_path, monkeypatch, is_archive):
    marker, saved, path = tmp_path / "marker", network(), tmp_path / "w.pt"
    (tmp_path / "settings.py").write_text(f"open({str(marker)!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    extras = [Calls(exec, f"open({str(marker)!r}, 'w').close()"), Calls(Path.touch, marker)]
    content = {"model": saved.state_dict(), "extras": extras, "imports": objects_of_a_missing_package()}
    torch.save(content, path, _use_new_zipfile_serialization=is_archive)
    del sys.modules["settings"]
    load_weights(model := network(), path)
    assert torch.equal(model[0].weight, saved[0].weight)
    assert not marker.exists()

    torch.save(extras, path, _use_new_zipfile_serialization=is_archive)
    torch.load(path, weights_only=False)
    assert marker.exists()  # so the file would have run code
