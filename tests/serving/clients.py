"""Requests through NVIDIA's own client."""

import time
from concurrent.futures import ThreadPoolExecutor

import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

PROTOCOLS = {"http": tritonclient.http, "grpc": tritonclient.grpc}


def connect(server, protocol="grpc"):
    return PROTOCOLS[protocol].InferenceServerClient(getattr(server, protocol))


def infer(server, model, feeds, protocol="grpc"):
    """The outputs by name, and the version that gave them."""
    inputs = []
    for name, array in feeds.items():
        inputs.append(PROTOCOLS[protocol].InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array)
    with connect(server, protocol) as client:
        result = client.infer(model, inputs)
    response = result.get_response(**{"as_json": True} if protocol == "grpc" else {})
    outputs = {output["name"]: result.as_numpy(output["name"]) for output in response["outputs"]}
    return outputs, int(response["model_version"])


def infer_at_once(server, model, requests):
    """Each request's outputs, or its error."""

    def send(feeds):
        try:
            return infer(server, model, feeds)[0]
        except InferenceServerException as error:
            return error

    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(send, requests))


def executions(server, model):
    """How many times Triton has called the model."""
    with connect(server) as client:
        return sum(stats.execution_count for stats in client.get_inference_statistics(model).model_stats)


def wait_until(condition, server):
    deadline = time.monotonic() + 120
    while not condition():
        log = server.log.read_text(errors="replace")
        assert "failed to load" not in log, log[-4000:]
        assert server.process.poll() is None, log[-4000:]
        assert time.monotonic() < deadline, log[-4000:]
        time.sleep(0.1)
