"""One start of a command, which a process shares with its children."""

from __future__ import annotations

import attrs


@attrs.frozen
class Run:
    id: str
    command: str
    """The program and its arguments, as a shell would take them."""
    job: str = ""
    """What all ranks or tasks of one job have in common, as far as their launcher tells."""
    place: str = ""
    """What tells this start from the job's others, such as "-task7-rank2"."""
