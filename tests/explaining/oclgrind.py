"""Oclgrind, a simulator of OpenCL, as the oracle for counts.

python -m tests.explaining.oclgrind FOLDER    runs a launch, with a plugin loaded that counts
"""

import re
import subprocess
import sys
from pathlib import Path

import pyopencl as cl

from benchlib.tuning import launch as files
from tests.support import python

DRIVER = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
IS_INSTALLED = (
    sys.platform == "linux" and DRIVER.exists() and Path("/usr/include/oclgrind").exists()
)

PLUGIN = r"""
#include <oclgrind/Context.h>
#include <oclgrind/Memory.h>
#include <oclgrind/Plugin.h>
using namespace oclgrind;
typedef const Memory *M;
typedef const WorkItem *W;

struct Counter : Plugin {
    std::map<size_t, size_t> bytes[2];  // Loaded and stored, by buffer. Local memory has 0.
    Counter(const Context *context) : Plugin(context) {}
    void add(int side, M memory, size_t at, size_t size) {
        unsigned space = memory->getAddressSpace();
        if (space == AddrSpaceLocal) bytes[side][0] += size;
        if (space == AddrSpaceGlobal) bytes[side][memory->extractBuffer(at)] += size;
    }
    void memoryLoad(M m, W, size_t at, size_t size) override { add(0, m, at, size); }
    void memoryStore(M m, W, size_t at, size_t size, const uint8_t *) override {
        add(1, m, at, size);
    }
    void memoryAtomicLoad(M m, W, AtomicOp, size_t at, size_t size) override {
        add(0, m, at, size);  // An exchange that fails has tried to store.
        add(1, m, at, size);
    }
    void kernelEnd(const KernelInvocation *) override {
        for (int side : {0, 1})
            for (auto each : bytes[side])
                printf("moved %d %zu %zu\n", side, each.first, each.second);
        fflush(stdout);
    }
    bool isThreadSafe() const override { return false; }
};
extern "C" bool initializePlugins(Context *context) {
    context->registerPlugin(new Counter(context));
    return true;
}
extern "C" void releasePlugins(Context *) {}
"""


def build_plugin(folder):
    plugin = folder / "counter.so"
    flags = ["-shared", "-fPIC", "-fno-rtti", "-DCL_TARGET_OPENCL_VERSION=120", "-o", plugin]
    subprocess.run(
        ["g++", *flags, "-x", "c++", "-", "-loclgrind"], input=PLUGIN.encode(), check=True
    )
    return plugin


def counts(folder, plugin):
    """The bytes that an unoptimised launch loads and stores in global memory, and in local."""
    env = {"OCL_ICD_VENDORS": DRIVER, "OCLGRIND_PLUGINS": plugin, "PYOPENCL_CTX": "0"}
    said = python("-m", __name__, folder, env=env).stdout
    buffers = [int(number) for number in re.findall(r"global (\d+)", said)]
    moved = [tuple(map(int, each)) for each in re.findall(r"moved (\d) (\d+) (\d+)", said)]
    loaded, stored = (sum(n for s, b, n in moved if s == side and b in buffers) for side in (0, 1))
    return loaded, stored, sum(n for _, buffer, n in moved if buffer == 0)


def main(folder):
    launch, context = files.read_launch(folder), cl.create_some_context(interactive=False)
    memories = []  # Oclgrind numbers them from 1.
    for number, memory in enumerate(launch.memories):
        data = (folder / files.data_file(number, "before")).read_bytes()
        if image := memory.image:
            format = cl.ImageFormat(image.channel_order, image.channel_type)
            flags = cl.mem_flags.COPY_HOST_PTR
            memories.append(cl.create_image(context, flags, format, image.shape, hostbuf=data))
        else:
            memories.append(cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data))
    program = cl.Program(context, (folder / files.ORIGINAL).read_text(encoding="utf-8"))
    program.build([launch.options, "-cl-opt-disable", "-cl-kernel-arg-info"], cache_dir=False)
    kernel, arguments = cl.Kernel(program, launch.name), []
    for at, given in enumerate(launch.arguments):
        if given.kind == "memory":
            memory = memories[given.memory]
            space = kernel.get_arg_info(at, cl.kernel_arg_info.ADDRESS_QUALIFIER)
            if isinstance(memory, cl.Buffer):
                memory = (
                    memory[given.offset : given.offset + given.size] if given.offset else memory
                )
                if space == cl.kernel_arg_address_qualifier.GLOBAL:
                    print("global", given.memory + 1)
            arguments.append(memory)
        elif given.kind == "sampler":
            arguments.append(cl.Sampler(context, bool(given.sampler[0]), *given.sampler[1:]))
        else:
            arguments.append(bytes.fromhex(given.hex) or cl.LocalMemory(given.size))
        kernel.set_arg(at, arguments[-1])
    sizes = launch.global_size, launch.local_size, launch.global_offset
    cl.enqueue_nd_range_kernel(cl.CommandQueue(context), kernel, *sizes).wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
