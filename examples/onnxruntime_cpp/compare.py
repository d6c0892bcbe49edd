import sys

import numpy as np

found, expected = (np.fromfile(name, np.float32) for name in ("output.f32", "expected.f32"))
error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
print(f"relative error against PyTorch: {error:.1e}")
sys.exit(0 if error < 1e-5 else "the results differ")
