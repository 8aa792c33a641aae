"""Reads a pickle as plain data. Nothing that it names is imported or called, so a file can run no code."""

import pickle
from collections.abc import Callable, Iterable
from typing import IO, Any, Self


class Stub:
    """Stands for any object, or any call's result, and only keeps what the pickle says about it."""

    name = ""  # of the class or function, with its module
    arguments: tuple[Any, ...]
    state: Any
    items: dict[Any, Any]  # where it is a kind of dict or list

    def __new__(cls, *arguments: Any, **_: Any) -> Self:
        stub = super().__new__(cls)
        stub.arguments, stub.state, stub.items = arguments, None, {}
        return stub

    def __call__(self, *arguments: Any) -> "Stub":
        return Stub(self, *arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def extend(self, values: Iterable[Any]) -> None:
        self.items.update(enumerate(values, len(self.items)))

    @property
    def attributes(self) -> dict[str, Any]:
        """A class with slots pickles a pair of dicts."""
        parts = self.state if isinstance(self.state, tuple) else [self.state]
        return {key: value for part in parts if isinstance(part, dict) for key, value in part.items()}


def read_pickle(stream: IO[bytes], stored_apart: Callable[[Any], Any] | None = None) -> Any:
    """`stored_apart` gives the object for a reference to data outside the pickle."""

    class Reader(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> type[Stub]:
            return type("Stub", (Stub,), {"name": f"{module}.{name}"})

        def persistent_load(self, reference: Any) -> Any:
            return stored_apart(reference) if stored_apart else super().persistent_load(reference)

    return Reader(stream, encoding="latin1").load()
