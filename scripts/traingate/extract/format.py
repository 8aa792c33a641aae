"""The base class of formats."""

from collections.abc import Iterable, Iterator, Mapping
from io import BufferedIOBase
from typing import Any, ClassVar, cast

from traingate import plugins
from traingate.extract.rows import Row, Shape

Rows = Iterable[Row | Mapping[str, object]]
GENERIC = 100  # formats of this precedence and later take the names that the trainer chose


class Format:
    """Reads one kind of log or file. Set `name`, and write one of the three `read_` methods.

    Each yields dictionaries of names and numbers. A number may stay text, which keeps its printed digits.
    The keys `step`, `epoch`, `rank` and `instance` say where the others belong.
    """

    name: ClassVar[str]
    keywords: tuple[str, ...] = ()
    """Each line that matters holds one of these. They only make a large log faster to read."""
    signature: ClassVar[str | None] = None
    """A regular expression that finds a line of this format. With it, a log's format is detected."""

    _precedence: ClassVar[int] = 0  # in detection; users' formats come first

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            plugins.register("format", cls.name, cls)

    def read_line(self, line: str) -> Rows:
        """The line has no ending, colours or rank prefix. Each rank's lines go to an object of their own."""
        raise NotImplementedError

    def read_json(self, document: Any) -> Rows | None:
        """For a JSON file, whose numbers come as text. None if the document is not of this format."""
        raise NotImplementedError

    def read_file(self, file: BufferedIOBase) -> Iterator[Row | Mapping[str, object]]:
        """For any other file, opened for bytes. Raise ValueError if it is damaged."""
        raise NotImplementedError

    @classmethod
    def _has(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Format, method)

    def _knows_start(self, start: bytes) -> bool:
        """Whether a file that starts so is for `read_file`."""
        return False

    def _knows_columns(self, names: tuple[str, ...]) -> bool:
        """Whether a CSV file is this format's. Only a format that defines this reads CSV."""
        return False

    def _shape(self, prefix: str, line: str) -> Shape | None:
        """How to read all lines like this one at once, where that gives what `read_line` would."""
        return None


def find_format(name: str) -> type[Format]:
    return cast(type[Format], plugins.find("format", name))


def all_formats() -> list[type[Format]]:
    return sorted(map(find_format, plugins.names("format")), key=lambda format: format._precedence)
