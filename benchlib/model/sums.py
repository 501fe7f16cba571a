"""How the model's values add up: field by field, each by a rule."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import get_annotations
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any, Generic, TypeVar

from benchlib.model.coverage import Coverage
from benchlib.model.distribution import Distribution
from benchlib.model.frozen import FrozenDict
from benchlib.model.series import Series

T = TypeVar("T")
K = TypeVar("K")
Rule = Callable[[Any], Any]
"""Takes a tuple of one field's values, and gives that field of the total."""


def grouped(items: Iterable[T], key: Callable[[T], K]) -> defaultdict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def known_sum(figures: Sequence[Any]) -> int | None:
    """A sum is unknown if any part is."""
    return None if None in figures else sum(figures)


def sum_by_key(mappings: Iterable[Mapping[T, int]]) -> FrozenDict[T, int]:
    sums: dict[T, int] = {}
    for mapping in mappings:
        for key, figure in mapping.items():
            sums[key] = sums.get(key, 0) + figure
    return FrozenDict(sums)


def least(values: Iterable[Any]) -> Any:
    """Of those that are known. Unlike the first, it does not depend on the order of the parts."""
    return min(filter(None, values), default=None)


def joined(tuples: Iterable[Iterable[T]]) -> tuple[T, ...]:
    return tuple(chain.from_iterable(tuples))


def pooling(pool: Callable[[Iterable[T]], tuple[T, ...]]) -> Rule:
    """The rule for a field that holds a tuple of values that `pool` adds up."""
    return lambda tuples: pool(chain.from_iterable(tuples))


_BY_ANNOTATION: dict[str, Rule] = {"int": sum, "int | None": known_sum, "FrozenDict": sum_by_key}
_BY_ANNOTATION |= {cls.__name__: cls.sum for cls in (Coverage, Distribution, Series)}


class Adder(Generic[T]):
    """Adds up the values of one class.

    `key` names the fields that say what a value is about. Integers, mappings to them and
    statistics are summed unless they get a rule. Any other field needs one, so none is forgotten.
    """

    def __init__(
        self, cls: type[T], key: Sequence[str] = (), *, rank_by: str = "", **rules: Rule
    ) -> None:
        rules |= dict.fromkeys(key, itemgetter(0))
        hints = ChainMap(*map(get_annotations, cls.__mro__))  # As text, which costs no time.
        self._rules = {
            name: rules.get(name) or _BY_ANNOTATION[hint.partition("[")[0]]
            for name, hint in hints.items()
        }
        self._cls, self._key, self._rank_by = cls, key, rank_by
        self._fields_of = attrgetter(*self._rules)

    def sums(self, parts: Sequence[T]) -> dict[str, Any]:
        """The fields of the total of one or more parts."""
        columns = zip(self._rules, zip(*map(self._fields_of, parts), strict=True), strict=True)
        return {name: self._rules[name](column) for name, column in columns}

    def total(self, parts: Sequence[T]) -> T:
        """Parts of a subclass lose their further fields."""
        is_whole = len(parts) == 1 and type(parts[0]) is self._cls
        return parts[0] if is_whole else self._cls(**self.sums(parts))

    def pool(self, values: Iterable[T]) -> tuple[T, ...]:
        """A total for each key. The largest `rank_by` comes first, or else the least key."""
        groups = grouped(values, attrgetter(*self._key))
        if not self._rank_by:
            return tuple([self.total(groups[key]) for key in sorted(groups)])
        totals = [self.total(groups[key]) for key in sorted(groups, key=repr)]  # None has no order.
        return tuple(sorted(totals, key=attrgetter(self._rank_by), reverse=True))
