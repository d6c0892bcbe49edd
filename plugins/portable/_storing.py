"""Stores each operator that has no fixed definition as a call to a local function, whose body is its portable form."""

import itertools
from collections.abc import Mapping

import onnx_ir as ir
from onnx_ir.passes import common

from blockwave.graph import STORED_DOMAIN, STORED_OPSET, VERSION_ATTRIBUTE
from blockwave.graph.editing import ConstantPool, NodeNamer, NodeReplacement, nodes_of, nodes_of_operators, values_of
from blockwave.ops import DOMAIN, OPERATORS
from blockwave.plugins.portable._operators import LOWERINGS, prepare_operands

# A larger constant is an input of the call, so that calls share it. Shape inference needs the small ones in the body.
_LARGEST_IN_BODY = 64


def store_as_calls(
    model: ir.Model, usual_sizes: Mapping[str, int], largest_sizes: Mapping[str, int] | None = None
) -> None:
    """Do this after every optimizer, which would inline the functions. The sizes are as for `lower_operators`."""
    names = [name for name, operator in OPERATORS.items() if operator.definition is None]
    if not nodes_of_operators(model, names):
        return
    prepare_operands(model, names)
    tables, numbers = ConstantPool(model), itertools.count()
    for node in nodes_of_operators(model, names):
        # TensorRT gives every overload the first one's body, so each function has a name of its own.
        name = f"{node.op_type}_{next(numbers)}"
        body = _alone(node, model)
        LOWERINGS[node.op_type](
            NodeReplacement(body.graph[0], ConstantPool(body), usual_sizes, largest_sizes), body.graph[0]
        )
        common.RemoveUnusedNodesPass()(body)
        extra_inputs = [tables.value_of(table.numpy()) for table in _take_tables(body.graph)]
        _become_call(node, name, extra_inputs)
        function = _as_function(body, name, node)
        model.functions[function.identifier()] = function
    model.opset_imports[STORED_DOMAIN] = STORED_OPSET
    if not nodes_of_operators(model):
        model.opset_imports.pop(DOMAIN, None)


def _alone(node: ir.Node, model: ir.Model) -> ir.Model:
    """Constant operands are inputs too, so that the body holds no second copy of a weight."""

    def like(value: ir.Value | None, name: str) -> ir.Value:
        assert value is not None
        shape = value.shape if value.const_value is None else ir.Shape(value.const_value.shape.numpy())
        return ir.val(name, ir.DataType.FLOAT, shape)

    inputs = [like(value, f"input_{index}") for index, value in enumerate(node.inputs)]
    outputs = [like(value, f"output_{index}") for index, value in enumerate(node.outputs)]
    copy = ir.Node(DOMAIN, node.op_type, inputs, node.attributes.values(), outputs=outputs, name=node.name)
    graph = ir.Graph(inputs, outputs, nodes=[copy], opset_imports={"": model.opset_imports[""]})
    return ir.Model(graph, ir_version=model.ir_version)


def _take_tables(graph: ir.Graph) -> list[ir.TensorProtocol]:
    """A function has no initializers. The large ones become inputs, and their contents are returned."""
    tables = []
    for value in list(graph.initializers.values()):
        tensor = value.const_value
        assert tensor is not None
        del graph.initializers[str(value.name)]
        if tensor.size > _LARGEST_IN_BODY:
            value.const_value = None
            graph.inputs.append(value)
            tables.append(tensor)
        else:
            constant = ir.node("Constant", [], {"value": ir.tensor(tensor.numpy())})
            graph.insert_before(graph[0], constant)
            value.replace_all_uses_with(constant.outputs[0])
    return tables


def _become_call(node: ir.Node, name: str, tables: list[ir.Value]) -> None:
    operator, operand_count = OPERATORS[node.op_type], len(node.inputs)
    for attribute in set(node.attributes) - set(operator.attributes):
        del node.attributes[attribute]
    node.attributes[VERSION_ATTRIBUTE] = ir.AttrInt64(VERSION_ATTRIBUTE, operator.version)
    node.domain, node.op_type = STORED_DOMAIN, name
    node.resize_inputs(operand_count + len(tables))
    for index, table in enumerate(tables, operand_count):
        node.replace_input_with(index, table)


def _as_function(body: ir.Model, name: str, call: ir.Node) -> ir.Function:
    namer = NodeNamer()
    for node in nodes_of(body):
        namer.name(node, call.name or name)
    # TensorRT can bind a function's tensor to an outer one of the same name, hence the prefix.
    for index, value in enumerate(values_of(body)):
        value.name = f"{STORED_DOMAIN}.{name}.{index}"
        if not value.is_graph_output() or value.graph is body.graph:
            value.type = value.shape = None
    attributes = [ir.Attr(attribute.name, attribute.type, None) for attribute in call.attributes.values()]
    return ir.Function(STORED_DOMAIN, name, graph=body.graph, attributes=attributes)
