from blockwave.graph import single_node_model
from tests.support import stock_session


def onnx_convolver(library=None, threads=1, rewrite=lambda model: model):
    """A `convolver` for the conformance suite that runs a one-node model in ONNX Runtime."""

    def convolver(x_shape, w, pads, group, dtype, constant):
        model = rewrite(single_node_model(x_shape, w if constant else w.shape, pads, group, dtype))
        session = stock_session(model, library, threads)
        return lambda x, w: session.run(None, {"x": x} if constant else {"x": x, "w": w})[0]

    return convolver
