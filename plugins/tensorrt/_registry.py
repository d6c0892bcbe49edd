"""The plugins that blockwave adds to TensorRT's registry. Importing this imports TensorRT."""

import functools
from typing import Any

from blockwave.errors import UnavailableError
from blockwave.ops import DOMAIN
from blockwave.plugins.tensorrt._fft_conv import FftConvCreator
from blockwave.plugins.tensorrt.bindings import import_tensorrt

CREATORS = (FftConvCreator,)


@functools.cache
def register_creators() -> list[Any]:
    """The cache also keeps the creators alive, which the registry does not."""
    creators = [creator_type() for creator_type in CREATORS]
    for creator in creators:
        if not import_tensorrt().get_plugin_registry().register_creator(creator, DOMAIN):
            raise UnavailableError(f"TensorRT already has another plugin named {creator.name}")
    return creators
