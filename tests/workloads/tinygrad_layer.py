"""One layer of a network through tinygrad's own bindings, without pyopencl. Needs: tinygrad"""

import os

import numpy as np

os.environ.setdefault("DEV", "CL")


def main():
    from tinygrad import Tensor

    inputs, weights = np.random.default_rng(0).random((2, 256, 256), np.float32)
    for _ in range(5):
        result = (Tensor(inputs) @ Tensor(weights)).relu().numpy()
    assert np.allclose(result, inputs @ weights, rtol=1e-3)
    print("ok")


if __name__ == "__main__":
    main()
