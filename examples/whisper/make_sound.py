"""Writes three seconds of a hummed, wavering note."""

import sys

import numpy as np
import soundfile

RATE = 16000
time = np.arange(3 * RATE) / RATE
phase = 2 * np.pi * 140 * time + 8 * np.sin(2 * np.pi * 3 * time)
voice = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 30))
soundfile.write(sys.argv[1], 0.3 * voice * np.hanning(len(time)), RATE)
