import numpy as np
from heat import problems

from blockwave.runtime import load

session = load("deployed/model.onnx")
for height, width in [(32, 32), (17, 16), (97, 61), (512, 512)]:
    before, exact = problems(2, height, width, seed=1000)
    (found,) = session.run(before)
    print(f"{height} x {width}: {np.linalg.norm(found - exact) / np.linalg.norm(exact):.1%} from the exact solution")
