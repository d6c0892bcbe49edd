"""Reading, checking and writing ONNX models. `editing` builds and rewrites their graphs."""

from blockwave.graph._onnx_files import external_files, model_digest, read_model, save_model, write_model
from blockwave.graph._operators import (
    PORTABLE_KEY,
    STORED_DOMAIN,
    add_definitions,
    check_constant_inputs,
    given_attributes,
    implementation_of,
    operator_nodes,
    operators_in,
    standard_opset,
)
from blockwave.graph._origins import ORIGIN_KEY, NodeOrigin, first_name_in, node_origins
from blockwave.graph._single_node import single_node_model
from blockwave.graph._stored_calls import STORED_OPSET, VERSION_ATTRIBUTE, stored_calls, use_native_nodes
from blockwave.graph._walking import SIZE_CHECK_NAME, SIZE_CHECK_SCOPE, all_nodes, graphs_in, has_size_checks

__all__ = [
    "ORIGIN_KEY",
    "PORTABLE_KEY",
    "SIZE_CHECK_NAME",
    "SIZE_CHECK_SCOPE",
    "STORED_DOMAIN",
    "STORED_OPSET",
    "VERSION_ATTRIBUTE",
    "NodeOrigin",
    "add_definitions",
    "all_nodes",
    "check_constant_inputs",
    "external_files",
    "first_name_in",
    "given_attributes",
    "graphs_in",
    "has_size_checks",
    "implementation_of",
    "model_digest",
    "node_origins",
    "operator_nodes",
    "operators_in",
    "read_model",
    "save_model",
    "single_node_model",
    "standard_opset",
    "stored_calls",
    "use_native_nodes",
    "write_model",
]
