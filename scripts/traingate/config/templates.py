"""Templates in suites: compiled once, rendered for each case, never rendered twice."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, UndefinedError, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel, ValidationError

from traingate.config.fields import RENDERED, is_template
from traingate.config.validate import explain
from traingate.config.yaml_file import Document, KeyPath, Spelled
from traingate.errors import UserError, did_you_mean
from traingate.records.summary import as_text

Context = Mapping[str, Any]
Render = Callable[[Context], Any]


def _spell(value: Any) -> Any:
    if isinstance(value, Spelled):
        return value.spelling
    return as_text(value) if isinstance(value, bool | None) else _defined(value)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["**"])

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        float(left) ** right  # Overflows at once, where whole numbers would grind on.
        return left**right


# Comments are switched off because shell scripts write ${#name}.
_JINJA = _Sandbox(
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    finalize=_spell,
    comment_start_string="\0{#",
    comment_end_string="#}\0",
)


def _defined(value: Any) -> Any:
    if isinstance(value, int) and value.bit_length() > 256:
        raise OverflowError("the number is too large")
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Undefined):
        str(value)  # raises, with the name
    if isinstance(value, Mapping):
        return {key: _defined(item) for key, item in value.items()}
    return [_defined(item) for item in value]


class Template:
    """Any part of a document, with templates anywhere inside it."""

    def __init__(self, document: Document, path: KeyPath, data: Any) -> None:
        self.document = document
        self.names: set[str] = set()
        self.data = data
        self._render = self._compile(data, path)

    @property
    def is_constant(self) -> bool:
        return self._render is None

    def render(self, context: Context) -> Any:
        return self._render(context) if self._render else self.data

    def _compile(self, data: Any, path: KeyPath) -> Render | None:
        if is_template(data):
            return self._compile_text(data, path)
        if not isinstance(data, dict | list):
            return None
        items = data.items() if isinstance(data, dict) else enumerate(data)
        varying = [(key, part) for key, item in items if (part := self._compile(item, (*path, key)))]

        def render(context: Context) -> Any:
            result = data.copy()
            for key, part in varying:
                result[key] = part(context)
            return result

        return render if varying else None

    def _compile_text(self, text: str, path: KeyPath) -> Render:
        try:
            tree = _JINJA.parse(text)
            names = {node.name for node in tree.find_all(nodes.Name)}
            evaluate = _evaluator(text, tree)
        except TemplateSyntaxError as error:
            cause = f"bad template: {error.message}; to keep braces as text, use {{% raw %}}…{{% endraw %}}"
            raise self.document.error(path, cause) from None
        self.names |= names
        # By identity, since 1, 1.0 and true are equal; the values are kept so that their ids stay theirs.
        seen: dict[tuple[int, ...], tuple[Any, dict[str, Any]]] = {}

        def render(context: Context) -> Any:
            key = tuple([id(context.get(name, seen)) for name in names])
            try:
                if key not in seen:
                    values = {name: context[name] for name in names if name in context}
                    seen[key] = _defined(evaluate(values)), values
                return seen[key][0]
            except UndefinedError as error:
                unknown = re.fullmatch(r"'(\w+)' is undefined", str(error))
                hint = did_you_mean(unknown[1], context) if unknown else ""
                raise self.document.error(path, f"{error}{hint}") from None
            except UserError as error:
                raise self.document.error(path, str(error)) from None
            except Exception as error:  # An expression can fail in any way that Python can.
                raise self.document.error(path, f"cannot work out {text.strip()!r:.100}: {error}") from None

        return render


def _evaluator(text: str, tree: nodes.Template) -> Callable[[dict[str, Any]], Any]:
    """A lone expression keeps its type."""
    parts = [part for output in tree.body for part in output.iter_child_nodes()]
    lone = re.fullmatch(r"\{\{-?(.*?)-?\}\}", text, re.DOTALL)
    if lone and len(tree.body) == len(parts) == 1:
        return _JINJA.compile_expression(lone[1], undefined_to_none=False)
    return _JINJA.from_string(tree).render


class TemplatedSection(Template):
    """A part of a document that a model describes."""

    def __init__(self, model: type[BaseModel], document: Document, path: KeyPath, data: Any) -> None:
        super().__init__(document, path, data)
        self.model, self.path = model, path
        self._constant: dict[str, Any] | None = None

    def resolve(self, context: Context) -> dict[str, Any]:
        """Rendered, validated and with defaults. Cases may share the result: do not change it."""
        if self._constant is not None:
            return self._constant
        data = self.render(context)
        try:
            resolved = self.model.model_validate(data, context=RENDERED).model_dump(by_alias=True)
        except ValidationError as error:
            raise explain(error, self.model, data, self.document, self.path) from None
        if self.is_constant:
            self._constant = resolved
        return resolved
