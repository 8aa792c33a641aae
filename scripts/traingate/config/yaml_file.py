"""YAML 1.2 as plain data, with the place of every key."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from traingate.errors import UserError
from traingate.records.text import decode_strictly

MAX_BYTES = 1_000_000
MAX_VALUES = 500_000  # Aliases can unfold a small file without end.
MAX_DEPTH = 40

KeyPath = tuple[str | int, ...]


class Spelled:
    """A number that remembers how it was written, so that 1.10 or 007 reaches a command unchanged."""

    spelling: str


class _SpelledInt(Spelled, int):
    pass


class _SpelledFloat(Spelled, float):
    pass


@dataclass
class Document:
    data: Any
    origin: str
    places: dict[KeyPath, str] = field(default_factory=dict)

    def error(self, path: KeyPath, cause: str) -> UserError:
        known = (self.places.get(path[:length]) for length in range(len(path), 0, -1))
        keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")
        return UserError(f"{next(filter(None, known), self.origin)}: {keys + ': ' if keys else ''}{cause}")

    def part(self, *path: str) -> "Document":
        data = self.data
        for key in path:
            data = (data or {}).get(key)
        places = {keys[len(path) :]: at for keys, at in self.places.items() if keys[: len(path)] == path}
        return Document(data or {}, self.origin, places)

    def under(self, *path: str) -> "Document":
        data = self.data
        for key in reversed(path):
            data = {key: data}
        return Document(data, self.origin, {path + keys: at for keys, at in self.places.items()})

    def overridden_by(self, layer: "Document") -> "Document":
        """Mappings merge key by key; anything else is replaced."""
        return Document(_merge(self.data, layer.data), self.origin, self.places | layer.places)


def _merge(low: Any, high: Any, name: str = "") -> Any:
    if name == "launcher" and isinstance(high, dict) and low:
        low = low if isinstance(low, dict) else {"kind": low}
        if low.get("kind") != high.get("kind", low.get("kind")):
            return high  # One launcher's options mean nothing to another.
    if not isinstance(low, dict) or not isinstance(high, dict):
        return high
    return low | {key: _merge(low.get(key), value, key) for key, value in high.items()}


def yaml_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml"))


def read_yaml(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UserError(f"{path}: larger than the limit of {MAX_BYTES:,} bytes")
    # Text pasted from a web page has no-break spaces where YAML needs plain ones.
    text = decode_strictly(content, path)
    text = re.sub(r"^[ \xa0-]*(?:[\w.]+:[ \xa0]+)?", _plain_spaces, text, flags=re.MULTILINE)
    document = parse_yaml(text, str(path))
    if document.data is None:
        document.data = {}
    if not isinstance(document.data, dict):
        raise UserError(f"{path}:1: should hold lines of `key: value`")
    return document


def _plain_spaces(found: re.Match[str]) -> str:
    return found[0].replace("\xa0", " ")


def parse_yaml(text: str, origin: str) -> Document:
    builder = _Builder(origin)
    try:
        roots = [root for root in builder.yaml.compose_all(text) if root.value != ""]
        if len(roots) > 1:
            raise UserError(f"{builder.place(roots[1])}: a second YAML document; a file holds one")
        data = builder.build(roots[0], ()) if roots else None
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = " ".join(filter(None, [error.context, error.problem]))
        if r"'\t'" in cause:
            cause = "a tab; YAML is indented with spaces"
        elif "'`'" in cause:
            cause = "a backtick; remove the lines of a Markdown code fence"
        elif re.search(r"""[:,\[-] *[^"'\s]*\{\{""", "".join(text.splitlines()[line - 1 : line])):
            cause += "; put quotes around a value that has {{ }}"
        raise UserError(f"{origin}:{line}: not valid YAML: {cause}") from None
    except (YAMLError, RecursionError, ValueError) as error:
        raise UserError(f"{origin}: not valid YAML: {' '.join(str(error).split())}") from None
    return Document(data, origin, builder.places)


class _Builder:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.yaml = YAML(typ="safe", pure=True)
        self.places: dict[KeyPath, str] = {}
        self.count = 0

    def place(self, node: Any) -> str:
        return f"{self.origin}:{node.start_mark.line + 1}"

    def build(self, node: Any, path: KeyPath) -> Any:
        self.count += 1
        if self.count > MAX_VALUES or len(path) > MAX_DEPTH:
            raise UserError(f"{self.place(node)}: more than {MAX_VALUES:,} values or {MAX_DEPTH} levels")
        self.places.setdefault(path, self.place(node))
        if isinstance(node, MappingNode):
            return self.mapping(node, path)
        if isinstance(node, SequenceNode):
            return [self.build(item, (*path, index)) for index, item in enumerate(node.value)]
        return self.scalar(node)

    def mapping(self, node: MappingNode, path: KeyPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value in node.value:
            if not isinstance(key_node, ScalarNode):
                raise UserError(f"{self.place(node)}: put quotes around a value that starts with {{{{")
            key = key_node.value
            if key == "<<":
                for base in reversed(value.value) if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(base, MappingNode):
                        raise UserError(f"{self.place(key_node)}: << takes mappings")
                    merged |= self.build(base, (*path, "<<"))
                continue
            if key in own:
                first = self.places[(*path, key)].rpartition(":")[2]
                raise UserError(
                    f"{self.place(key_node)}: the key {key!r} is repeated (first on line {first})"
                )
            self.places[(*path, key)] = self.place(key_node)
            own[key] = self.build(value, (*path, key))
        return merged | own

    def scalar(self, node: ScalarNode) -> Any:
        kind = str(node.tag).rpartition(":")[2]
        if kind in ("str", "timestamp", "value", "merge"):
            return node.value
        if kind not in ("int", "float", "bool", "null"):
            raise UserError(f"{self.place(node)}: the tag {node.tag} is not supported")
        try:
            value = self.yaml.constructor.construct_object(node)
        except (KeyError, IndexError, ValueError):
            raise UserError(f"{self.place(node)}: {node.value!r:.80} cannot be read as {kind}") from None
        if kind in ("int", "float") and str(value) != node.value:
            value = _SpelledInt(value) if kind == "int" else _SpelledFloat(value)
            value.spelling = node.value
        return value
