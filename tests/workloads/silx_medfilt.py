"""silx median filter; silx owns context and queue. Needs: pyopencl[pocl] silx"""

import numpy as np
from silx.opencl.medfilt import MedianFilter2D


def main(profile=False):
    img = np.random.default_rng(0).random((128, 128), np.float32)
    mf = MedianFilter2D(img.shape, kernel_size=(5, 5), profile=profile)
    for _ in range(10):
        out = mf.medfilt2d(img)
    assert np.isclose(out[50, 50], np.median(img[48:53, 48:53]))
    print("ok")
    return mf


if __name__ == "__main__":
    main()
