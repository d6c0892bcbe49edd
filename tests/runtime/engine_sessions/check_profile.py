"""`bench --profile` on an engine. The stand-in makes its layers' times up, so these check only the bookkeeping."""

import onnx
import pytest
from click.testing import CliRunner

from blockwave.cli import main
from blockwave.graph import ORIGIN_KEY, NodeOrigin, model_digest
from blockwave.signature import read_signature
from tests.runtime.engine_sessions import stand_in
from tests.runtime.engine_sessions.networks import Identity

pytest_plugins = ["tests.runtime.engine_sessions.rig"]


class Timed(Identity):
    runs = 0

    def layer_times(self):
        self.runs += 1
        warm_up = 100 if self.runs == 1 else 0
        return [("PWN(head/Relu, tail/Abs)", 6.0 + warm_up), ("tail/Abs", 3.0), ("Reformatting CopyNode", 1.0)]


@pytest.mark.parametrize("has_source", [True, False])
def test_tables(engines, has_source):
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 20]> g (float[2, 3] x, float[2, 3] u) => (float[2, 3] y, float[2, 3] v)
        { y = Relu(x)  v = Abs(u) }"""
    )
    for node, module in zip(model.graph.node, ["head", "tail"], strict=True):
        node.name = f"{module}/{node.op_type}"
        onnx.helper.set_metadata_props(node, {ORIGIN_KEY: NodeOrigin(module, "Part", "net.py", 7).dump()})
    onnx.save(model, source := engines.path.with_suffix(".onnx"))
    digest = model_digest(source) if has_source else ""
    stand_in.write_engine(engines.path, Timed("float32", (2, 3)), read_signature(model), onnx_sha256=digest)

    result = CliRunner().invoke(main, ["bench", str(engines.path), "--profile", "--seconds", "0"])
    rows = [" ".join(line.split()) for line in result.output.splitlines()]
    assert result.exit_code == 0, result.output
    if has_source:
        assert {"head Part net.py:7 1 6 ms 60.0%", "(no module) 1 1 ms 10.0%", "Abs 1 3 ms 30.0%"} <= set(rows)
    else:
        assert "tail/Abs (unknown) 1 3 ms 30.0%" in rows
