"""Jacobi sweeps through loopy's generated host code. Needs: pyopencl[pocl] loopy"""

import loopy as lp
import numpy as np
import pyopencl as cl
import pyopencl.array as cla


def main():
    ctx = cl.create_some_context(interactive=False)
    q = cl.CommandQueue(ctx)
    knl = lp.make_kernel(
        "{[i,j]: 1<=i,j<n-1}",
        "v[i,j] = 0.25f*(u[i-1,j]+u[i+1,j]+u[i,j-1]+u[i,j+1])",
        [lp.GlobalArg("u,v", np.float32, shape="n,n", is_input=True), lp.ValueArg("n", np.int32)],
        name="jacobi",
        lang_version=(2018, 2),
    )
    knl = lp.split_iname(knl, "i", 16, outer_tag="g.1", inner_tag="l.1")
    knl = lp.split_iname(knl, "j", 16, outer_tag="g.0", inner_tag="l.0")
    run = knl.executor(ctx)
    h = np.zeros((512, 512), np.float32)
    h[0] = 1
    u, v = cla.to_device(q, h), cla.to_device(q, h)
    for _ in range(200):
        run(q, u=u, v=v)
        u, v = v, u
    assert 0 < u.get()[5, 256] < 1
    print("ok")


if __name__ == "__main__":
    main()
