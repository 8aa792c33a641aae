"""Setting one number in a suite file, leaving every other character as it is."""

from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, ScalarNode

from traingate.config.yaml_file import KeyPath, parse_yaml
from traingate.errors import UserError
from traingate.records.plan import PlannedSuite
from traingate.records.summary import SuiteResult


def written_check(suite: SuiteResult | PlannedSuite, name: str) -> tuple[int, dict[str, Any]]:
    """A check's position and keys as the build had them. Results keep the order of the file."""
    index = list(dict.fromkeys(check["name"] for check in suite["checks"])).index(name)
    keys = value_at(suite["settings"], ("checks", index))
    if not isinstance(keys, dict) or not isinstance(keys.get("better") or "", str):
        raise UserError(f"{suite['name']}: the build's record of the check {name} is damaged")
    return index, keys


def deciding_layer(text: str, origin: str, site: str, tier: str, path: KeyPath) -> KeyPath:
    """`path` within the tier's or the site's overrides, if they set it."""
    data = parse_yaml(text, origin).data
    layers = [("tiers", tier, *path), ("sites", site, *path)]
    return next((keys for keys in layers if value_at(data, keys) is not None), path)


def value_at(data: Any, path: KeyPath) -> Any:
    try:
        for key in path:
            data = data[key]
    except (LookupError, TypeError):
        return None
    return data


def set_number(text: str, origin: str, path: KeyPath, value: float) -> str:
    document = parse_yaml(text, origin)
    wanted = holder = document.data
    for key in path[:-1]:
        if isinstance(holder, dict) and holder.get(key) is None:
            holder[key] = {}
        holder = holder[key]
    holder[path[-1]] = value
    try:
        edited = _edited(text, path, repr(value).removesuffix(".0"))
        if parse_yaml(edited, origin).data == wanted:
            return edited
    except (UserError, LookupError):
        pass
    raise document.error(path, f"set this to {value!r} by hand: it is shared through an anchor or alias")


def _edited(text: str, path: KeyPath, number: str) -> str:
    node = next(root for root in YAML(typ="safe", pure=True).compose_all(text) if root.value != "")
    for depth, key in enumerate(path):
        if isinstance(node, ScalarNode):  # a key that was left empty
            return _replaced(text, node, _nested(path[depth:], number))
        if not isinstance(node, MappingNode):
            node = node.value[key]
        elif found := [child for name, child in node.value if name.value == key]:
            node = found[0]
        else:
            return _added(text, node, f"{key}: {_nested(path[depth + 1 :], number)}")
    return _replaced(text, node, number)


def _nested(path: KeyPath, number: str) -> str:
    return "".join(f"{{{key}: " for key in path) + number + "}" * len(path)


def _replaced(text: str, node: Any, new: str) -> str:
    start, end = node.start_mark.index, node.end_mark.index
    if start == end:  # An empty value lies at the next token, not after its colon.
        start = end = text.rindex(":", 0, start) + 1
        new = f" {new}"
    return text[:start] + new + text[end:]


def _added(text: str, mapping: Any, entry: str) -> str:
    if mapping.flow_style:
        head = text[: mapping.end_mark.index - 1].rstrip()
        joint = {"{": "", ",": " "}.get(head[-1], ", ")
        return head + joint + entry + text[len(head) :]
    key, last = mapping.value[-1]
    indent = " " * key.start_mark.column
    inline = (isinstance(last, ScalarNode) and last.style not in ("|", ">")) or getattr(
        last, "flow_style", False
    )
    if not inline or last.start_mark.index < key.start_mark.index or not last.value:
        return f"{text[: key.start_mark.index]}{entry}\n{indent}{text[key.start_mark.index :]}"
    end = f"{text}\n".index("\n", last.end_mark.index)
    return f"{text[:end]}\n{indent}{entry}{text[end:]}"
