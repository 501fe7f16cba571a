"""The kinds of command, the names that transfers go by, and the flags of buffers."""

from typing import Literal

Kind = Literal["kernel", "transfer", "memory", "sync", "other"]
"""A transfer copies bytes; "memory" is a fill, map, unmap, migration or free."""

UPLOAD = "host→device"
DOWNLOAD = "device→host"
DEVICE_COPY = "device→device"

# cl_mem_flags
WRITE_ONLY, READ_ONLY, USE_HOST_PTR, ALLOC_HOST_PTR, COPY_HOST_PTR = 2, 4, 8, 16, 32
HOST_WRITE_ONLY, HOST_READ_ONLY, HOST_NO_ACCESS = 128, 256, 512
NO_HOST_WRITES = HOST_READ_ONLY | HOST_NO_ACCESS
RESTRICTIONS = WRITE_ONLY | READ_ONLY | HOST_WRITE_ONLY | NO_HOST_WRITES

# The standard numbers them in this order.
_TYPE_NAMES = """
    NDRANGE_KERNEL TASK NATIVE_KERNEL READ_BUFFER WRITE_BUFFER COPY_BUFFER READ_IMAGE WRITE_IMAGE
    COPY_IMAGE COPY_IMAGE_TO_BUFFER COPY_BUFFER_TO_IMAGE MAP_BUFFER MAP_IMAGE UNMAP_MEM_OBJECT
    MARKER ACQUIRE_GL_OBJECTS RELEASE_GL_OBJECTS READ_BUFFER_RECT WRITE_BUFFER_RECT
    COPY_BUFFER_RECT USER BARRIER MIGRATE_MEM_OBJECTS FILL_BUFFER FILL_IMAGE SVM_FREE SVM_MEMCPY
    SVM_MEMFILL SVM_MAP SVM_UNMAP SVM_MIGRATE_MEM
"""
COMMAND_TYPES = dict(enumerate(_TYPE_NAMES.split(), 0x11F0))


def classify(command_type: str) -> tuple[Kind, str]:
    """The kind and the default name of an OpenCL command type, such as "READ_BUFFER"."""
    words = command_type.split("_")
    if command_type in ("NDRANGE_KERNEL", "TASK", "NATIVE_KERNEL"):
        return "kernel", "kernel"
    if command_type in ("MARKER", "BARRIER"):
        return "sync", command_type.lower()
    if words[0] == "WRITE":
        return "transfer", UPLOAD
    if words[0] == "READ":
        return "transfer", DOWNLOAD
    if words[0] == "COPY" or command_type == "SVM_MEMCPY":
        return "transfer", DEVICE_COPY
    for verb in ("FILL", "MEMFILL", "MAP", "UNMAP", "MIGRATE", "FREE"):
        if verb in words:
            return "memory", verb.removeprefix("MEM").lower()
    return "other", command_type.lower()


def numbered_kernel(name: str, number: int) -> str:
    """What a run calls the first, second or later of its kernels of this name."""
    return name if number == 1 else f"{name}#{number}"


def name_in_source(kernel: str) -> str:
    return kernel.partition("#")[0]
