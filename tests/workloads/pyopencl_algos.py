"""pyopencl's own algorithms on a plain (non-profiling) queue. Needs: pyopencl[pocl] mako"""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pyopencl.clmath as clmath
from pyopencl.algorithm import RadixSort, copy_if
from pyopencl.clrandom import PhiloxGenerator
from pyopencl.scan import InclusiveScanKernel


def main():
    ctx = cl.create_some_context(interactive=False)
    q = cl.CommandQueue(ctx)
    n = 200_000
    rng = PhiloxGenerator(ctx, seed=1)
    scan = InclusiveScanKernel(ctx, np.int32, "a+b", neutral="0")
    sort = RadixSort(ctx, "int *a", key_expr="a[i]", sort_arg_names=["a"])
    for _ in range(5):
        x = rng.uniform(q, n, np.float32)
        y = clmath.sin(x) * 2 + x
        assert np.isclose(cla.sum(y).get(), y.get().sum(dtype="f8"), rtol=1e-3)
        k = (x * 1000).astype(np.int32)
        kh = k.get()
        assert (scan(k.copy()).get() == kh.cumsum()).all()
        (s,), _evt = sort(k, key_bits=10)
        assert (s.get() == np.sort(kh)).all()
        _, cnt, _evt = copy_if(k, "ary[i] > 500")
        assert cnt.get() == (kh > 500).sum()
        assert cla.zeros(q, n, np.float32).map_to_host()[0] == 0
    print("ok")


if __name__ == "__main__":
    main()
