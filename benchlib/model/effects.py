"""What a kernel's source says that it may do. A set of scalars has a bit for each parameter."""

from __future__ import annotations

import attrs

LAST_BIT = 62
"""It stands for all later parameters too."""


@attrs.frozen
class Use:
    """What a kernel may do to one of its buffers or images. The default is all that it could."""

    reads: bool = True
    writes: bool = True
    element_bytes: int = 0
    """If each work item touches only the element at its own index, that element's size. Else 0."""
    axes: int = 0
    """How many axes that index runs over. A launch with more has several work items at each."""
    shifted_by: int = 0
    """The scalars that are added to that index. It is a work item's own only while they are 0."""
    fills: bool = False
    """Each work item surely writes all of its element."""
    placed_by: int | None = None
    """The scalars that, with the sizes, decide which bytes it writes. None if memory may too."""


@attrs.frozen
class Effects:
    uses: tuple[Use, ...]
    """One for each of `Command.buffers`."""
    by_group: bool
    """Its results may depend on the local size."""
    by_size: tuple[str, ...]
    """Its builtin functions whose answers change if the global size is padded."""
    local_memory: bool
    moves: bool
    """All it does is to copy a value, unchanged, from one buffer to another."""
