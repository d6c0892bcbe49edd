"""Sends a picture to the server, and saves the answer. It needs neither blockwave nor PyTorch."""

import sys
import time
from contextlib import suppress

import numpy as np
import tritonclient.grpc as triton
from PIL import Image


def wait_for_model(client, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(triton.InferenceServerException):  # the server is still starting
            if client.is_model_ready("restore"):
                return
        time.sleep(0.2)
    sys.exit("the model did not become ready; see server.log")


address, source, target = sys.argv[1:]
batch = (np.asarray(Image.open(source).convert("RGB"), np.float32) / 255).transpose(2, 0, 1)[None]
request = triton.InferInput("x", batch.shape, "FP32")
request.set_data_from_numpy(batch)

with triton.InferenceServerClient(address) as client:
    wait_for_model(client)
    (restored,) = client.infer("restore", [request]).as_numpy("output")
Image.fromarray((restored.clip(0, 1) * 255).round().astype(np.uint8).transpose(1, 2, 0)).save(target)
print(f"wrote {target}")
