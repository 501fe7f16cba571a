"""Azimuthal integration of synthetic frames; pyFAI owns context and queue."""

import numpy as np
from pyFAI.detectors import Detector
from pyFAI.integrator.azimuthal import AzimuthalIntegrator


def main():
    det = Detector(1e-4, 1e-4, max_shape=(512, 512))
    ai = AzimuthalIntegrator(dist=0.1, poni1=0.025, poni2=0.025, detector=det, wavelength=1e-10)
    rng = np.random.default_rng(0)
    for _ in range(20):
        img = rng.poisson(100, det.shape).astype(np.int32)
        r = ai.integrate1d(img, 300, unit="2th_deg", method=("bbox", "csr", "opencl"))
    assert r.method.impl_lower == "opencl", r.method  # pyFAI can fall back to Cython
    assert 90 < np.median(r.intensity) < 120
    print("ok")
    return ai, img


if __name__ == "__main__":
    main()
