"""Writes the reference pages and docs/schema from the program. Run it after a change to what they list."""

import json
import os
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from importlib import import_module
from io import StringIO
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from traingate.commands import COMMANDS, main
from traingate.extract import formats

Schema = dict[str, Any]
FILES = {"suite": "A suite", "site": "A site", "settings": "Settings"}
KEYS = """\
# Keys

Look up a key of a suite, a site or the settings. [Suites](suites.md) shows how they fit together.
For completion in an editor, begin a file with this line, pointing at a copy of [its schema](schema):

```yaml
# yaml-language-server: $schema=suite.json
```

A duration is written as `90s`, `100m`, `1h30m`, `01:30:00` or a number of seconds.
`docs/generate.py` writes this page.
"""
HELP = """\
# Commands

Look up a command or a flag. The terminal gives the same text:

```sh
traingate run --help
```

Every command exits with 0 if all passed, 1 if something did not, and 2 for bad usage or configuration.
`docs/generate.py` writes this page.
"""
FORMATS = """\
# Formats

Look up what a built-in format reads, and the names that it gives. [Logs](logs.md) shows how to use one:

```sh
traingate extract train.log --format megatron
```

`docs/generate.py` writes this page.
"""


def pages() -> dict[str, str]:
    schemas = {kind: printed("schema", kind) for kind in FILES}
    shown: set[str] = set()
    keys = [part for kind in FILES for part in sections(FILES[kind], json.loads(schemas[kind]), shown)]
    commands = [f"## {name}\n\n```text\n{printed(name, '--help')}```\n" for name in COMMANDS]
    modules = {m.name: import_module(f"{formats.__name__}.{m.name}") for m in iter_modules(formats.__path__)}
    readers = [f"## {name}\n\n{module.__doc__}" for name, module in modules.items()]
    return {
        **{f"schema/{kind}.json": text for kind, text in schemas.items()},
        "keys.md": "\n".join([KEYS, *keys]),
        "commands.md": "\n".join([HELP, *commands]),
        "formats.md": "\n".join([FORMATS, *readers]),
    }


def printed(*arguments: str) -> str:
    os.environ["COLUMNS"] = "110"
    with redirect_stdout(StringIO()) as output, suppress(SystemExit):
        main(list(arguments))
    return output.getvalue()


def sections(title: str, schema: Schema, shown: set[str]) -> Iterator[str]:
    """The file's own table, then one for each model that it leads to, in the order of first mention."""
    models = schema.get("$defs", {})
    yield f"## {title}\n\n{table(schema, models)}"
    waiting = list(references(schema["properties"]))[::-1]
    while waiting:
        if (name := waiting.pop()) not in shown and "properties" in models[name]:
            shown.add(name)
            about = f"{one_line(models[name]['description'])}\n\n" if "description" in models[name] else ""
            yield f"### {heading(name)}\n\n{about}{table(models[name], models)}"
            waiting += list(references(models[name]))[::-1]


def table(model: Schema, models: Schema) -> str:
    rows = ["| key | default | meaning |", "|---|---|---|"]
    for key, field in model["properties"].items():
        forms = field.get("anyOf", [field])
        choices = [f"`{choice}`" for form in forms for choice in form.get("enum", ())]
        tables = [heading(name) for name in references(field) if "properties" in models[name]]
        links = [f"[{name}](#{name.lower()})" for name in tables]
        meaning = [
            f"`{field['const']}`" if "const" in field else one_line(field.get("description", "")),
            f"One of {', '.join(choices)}." if choices else "",
            f"See {', '.join(dict.fromkeys(links))}." if links else "",
        ]
        default = field.get("default")
        usual = "" if default in (None, "", [], {}) or "const" in field else f"`{json.dumps(default)}`"
        cells = [f"`{key}`", "required" if key in model.get("required", ()) else usual]
        rows.append(f"| {' | '.join(cells)} | {' '.join(filter(None, meaning))} |")
    return "\n".join(rows) + "\n"


def heading(model: str) -> str:
    """As a suite calls it, less what tells the class from others of that name."""
    return model.removesuffix("Keys").removesuffix("Check").removesuffix("Rules")


def references(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str):
            yield node["$ref"].rpartition("/")[2]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from references(child)


def one_line(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|").replace("<", r"\<")


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / name).write_text(text)
