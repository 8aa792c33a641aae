"""Pydantic's findings as messages with file, line and a suggestion."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from traingate.config.yaml_file import Document, KeyPath
from traingate.errors import UserError, did_you_mean

Model = TypeVar("Model", bound=BaseModel)
MOST_MESSAGES = 10


def validate(model: type[Model], document: Document) -> Model:
    try:
        return model.model_validate(document.data)
    except ValidationError as error:
        raise explain(error, model, document.data, document, ()) from None


def explain(
    error: ValidationError, model: type[BaseModel], data: Any, document: Document, at: KeyPath
) -> UserError:
    """`data` is what failed: the part of the document at `at`, perhaps rendered."""
    findings: dict[KeyPath, str] = {}
    # A misspelt key also shows as a missing one, and is the better explanation.
    problems = [problem for problem in error.errors() if problem["type"] != "missing"] or error.errors()
    for problem in problems:
        findings.setdefault(at + _written_path(problem["loc"], data), _cause(problem, model))
    lines = [str(document.error(path, cause)) for path, cause in findings.items()]
    return UserError("\n".join(lines[:MOST_MESSAGES]))


def _written_path(location: KeyPath, data: Any) -> KeyPath:
    """Pydantic's location, less the labels that it adds for unions."""
    path: KeyPath = ()
    for key in location:
        in_list = isinstance(data, list) and isinstance(key, int) and key < len(data)
        if in_list or (isinstance(data, dict) and key in data):
            path, data = (*path, key), data[key]
    return path


def _cause(problem: ErrorDetails, model: type[BaseModel]) -> str:
    location, value, context = problem["loc"], problem["input"], problem.get("ctx", {})
    match problem["type"]:
        case "extra_forbidden":
            return "unknown key" + did_you_mean(location[-1], _keys_at(model, location[:-1]))
        case "missing":
            return f"the key {location[-1]!r} is missing"
        case "literal_error":
            return f"unknown value {value!r}" + did_you_mean(
                value, re.findall(r"'(\w+)'", context["expected"])
            )
        case "model_type" | "dict_type" | "model_attributes_type":
            cause = "should be a mapping of keys to values"
        case _:
            cause = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return cause if isinstance(value, dict | list) else f"{cause} (found {value!r:.80})"


def _keys_at(model: type[BaseModel], location: KeyPath) -> list[str]:
    models = [model]
    for key in location:
        inner = [
            found
            for outer in models
            if key in outer.model_fields
            for found in _models_in(outer.model_fields[str(key)].annotation)
        ]
        models = inner or models
    return [field.alias or name for found in models for name, field in found.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
