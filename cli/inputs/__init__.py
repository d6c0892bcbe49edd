"""Reads the files on a command line, and matches them to a model's inputs."""

from blockwave.cli.inputs._feeds import feeds_for, fit_recordings, given_or_random_feeds
from blockwave.cli.inputs._files import AUDIO_SUFFIXES, InputFile, read_inputs

__all__ = [
    "AUDIO_SUFFIXES",
    "InputFile",
    "feeds_for",
    "fit_recordings",
    "given_or_random_feeds",
    "read_inputs",
]
