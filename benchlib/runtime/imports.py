"""Acting on modules as the program imports them, and loading our own only when they are used."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

Callback = Callable[[ModuleType], None]


def when_imported(name: str, callback: Callback) -> None:
    if (module := sys.modules.get(name)) is not None:
        callback(module)
    else:
        _watcher.add(_Watch(lambda other: other == name, callback, once=True))


def on_every_import(wanted: Callable[[str], bool], callback: Callback) -> None:
    """For each module whose name is `wanted`, those already imported too."""
    for name, module in list(sys.modules.items()):
        if wanted(name) and type(module) is ModuleType:
            callback(module)
    _watcher.add(_Watch(wanted, callback, once=False))


class _Watch(NamedTuple):
    wanted: Callable[[str], bool]
    callback: Callback
    once: bool


class _Watcher:
    """A finder that lets the others find the module, and wraps their loader."""

    def __init__(self) -> None:
        self._watches: list[_Watch] = []

    def add(self, watch: _Watch) -> None:
        self._watches.append(watch)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not any(watch.wanted(name) for watch in self._watches):
            return None
        for finder in sys.meta_path:
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec)  # type: ignore[assignment]
                    return spec
        return None

    def announce(self, name: str, module: ModuleType) -> None:
        due = [watch for watch in self._watches if watch.wanted(name)]
        self._watches = [watch for watch in self._watches if not (watch.once and watch in due)]
        if not self._watches:
            # A new list, since another thread's import may be going through the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        for watch in due:
            watch.callback(module)


class _Loader:
    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _watcher.announce(self._spec.name, module)


_watcher = _Watcher()


def replace_everywhere(replacements: Sequence[tuple[object, object]]) -> None:
    """Swap objects in every module's globals, where `from module import name` has copied them."""
    by_identity = {id(old): new for old, new in replacements}
    for module in list(sys.modules.values()):
        # Lazy modules load when touched, so neither `isinstance` nor `vars` will do.
        if issubclass(type(module), ModuleType):
            namespace = object.__getattribute__(module, "__dict__")
            copy = namespace.copy()  # Another thread may be importing it.
            if not by_identity.keys().isdisjoint(map(id, copy.values())):
                for name, value in copy.items():
                    if id(value) in by_identity:
                        namespace[name] = by_identity[id(value)]


def load_on_first_use(namespace: dict[str, Any], names_by_module: dict[str, str]) -> None:
    """Give a package the names that these modules of benchlib define, without importing them."""
    homes = {name: module for module, names in names_by_module.items() for name in names.split()}

    def __getattr__(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(f"benchlib.{homes[name]}"), name)
        return namespace[name]

    namespace.update(__getattr__=__getattr__, __dir__=lambda: sorted({*namespace, *homes}))
