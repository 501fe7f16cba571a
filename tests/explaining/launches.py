"""Writes a launch's folder without capturing a program."""

import numpy as np
import pyopencl as cl

from benchlib.tuning import launch as files
from benchlib.tuning.launch import Argument, Choice, Image, Launch, Memory

CHANNEL_TYPES = {"f": "FLOAT", "B": "UNSIGNED_INT8", "H": "UNSIGNED_INT16", "i": "SIGNED_INT32"}


def write(
    folder, device, source, name, global_size, local_size, arguments, options="", offset=None
):
    """An argument is an array, a numpy scalar, ("local", bytes) or ("image", array).

    The folder claims that the launch changed nothing.
    """
    folder.mkdir(parents=True)
    described, memories, numbers = [], [], {}
    for given in arguments:
        if isinstance(given, tuple) and given[0] == "local":
            described.append(Argument("local", size=int(given[1])))
        elif isinstance(given, np.generic):
            described.append(Argument("value", hex=given.tobytes().hex()))
        else:
            array = given[1] if isinstance(given, tuple) else given
            if (number := numbers.setdefault(id(array), len(memories))) == len(memories):
                memories.append(
                    Memory(array.nbytes, False, None if array is given else image(array))
                )
                np.ascontiguousarray(array).tofile(folder / files.data_file(number, "before"))
            described.append(Argument("memory", size=array.nbytes, memory=number))
    sizes = [size and tuple(map(int, size)) for size in (global_size, local_size)]
    where = name, device.name.strip(), options, *sizes, offset, Choice(options, *sizes)
    files.write_launch(folder, Launch(*where, True, tuple(described), tuple(memories), None, 1))
    for file in files.KERNEL, files.ORIGINAL:
        (folder / file).write_text(source, encoding="utf-8")
    return folder


def image(array):
    is_rgba = array.ndim > 2 and array.shape[-1] == 4
    shape = array.shape[: -1 if is_rgba else None][::-1]
    order = cl.channel_order.RGBA if is_rgba else cl.channel_order.R
    type = getattr(cl.channel_type, CHANNEL_TYPES[array.dtype.char])
    return Image(f"{len(shape)}d", shape, order, type)
