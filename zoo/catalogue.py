"""Every model, by name."""

import torch

from zoo import audio, images, operators
from zoo.subject import Subject

MODELS = {make.__name__: make for group in (audio, operators, images) for make in group.MODELS}


def make_subject(name: str) -> Subject:
    """The same weights and inputs in every process."""
    torch.manual_seed(0)
    subject = MODELS[name]()
    subject.model.eval()
    return subject
