"""One cost over a whole run."""

from __future__ import annotations

import attrs

from benchlib.model import paths
from benchlib.model.series import Series


@attrs.frozen
class History:
    """The wall time of an account's calls, or the device time of one of its operations."""

    account: str
    operation: str | None
    series: Series
    of_steps: bool = False
    """It is instead the wall time from each command of that operation to the next."""

    @property
    def label(self) -> str:
        account, name = self.account, self.operation
        if name is None:
            return paths.label(account)
        return paths.within(f"from one {name} to the next" if self.of_steps else name, account)
