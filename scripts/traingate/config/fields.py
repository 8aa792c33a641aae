"""The value types that suites, sites and settings share."""

import datetime
import re
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    JsonValue,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)

from traingate.config.yaml_file import Spelled
from traingate.records.summary import Scalar, as_text

T = TypeVar("T")
_CHOICES = {"better", "format", "kind", "launcher", "reduce", "runtime"}
RENDERED = {"rendered": True}


class Closed(BaseModel):
    """Refuses unknown keys, and reads a key left empty as absent."""

    model_config = ConfigDict(
        extra="forbid", use_attribute_docstrings=True, defer_build=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        data = lower_choices(data)
        if isinstance(data, dict) and None in data.values():
            return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}
        return data


def lower_choices(data: Any) -> Any:
    """The values of keys that pick from a fixed list may be written in any letter case."""
    if not isinstance(data, dict) or _CHOICES.isdisjoint(data):
        return data
    plain = (key for key in _CHOICES if isinstance(data.get(key), str) and not is_template(data[key]))
    return data | {key: data[key].lower() for key in plain}


def is_template(value: object) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def _unless_template(value: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    return value if info.context is not RENDERED and is_template(value) else handler(value)


class _OrTemplate:
    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [handler(core), {"type": "string", "pattern": r"\{[{%]"}]}


# A model is validated twice: as written, when a template may stand here, and rendered for each case.
Templated = Annotated[T, WrapValidator(_unless_template), _OrTemplate()]


def _text(value: Any) -> Any:
    if isinstance(value, Spelled):
        return value.spelling
    if isinstance(value, dict):
        raise ValueError("should be text; put quotes around a value that has {{ }} or a colon")
    if isinstance(value, str) and "\0" in value:
        raise ValueError("holds a NUL character")
    return as_text(value) if isinstance(value, int | float) else value


def _words(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("should be a list of arguments, such as [python, train.py], not one string")
    if not isinstance(value, list):
        return value
    spliced = (word for item in value for word in (_words(item) if isinstance(item, list) else [item]))
    return [word for word in spliced if word is not None]


def _one_or_more(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _scalar(value: Any) -> Any:
    if isinstance(value, list | dict):
        raise ValueError("should be one number, text or boolean; quote text that has {{ }} or a colon")
    if isinstance(value, float) and value - value != 0:
        raise ValueError("should be a finite number, or quoted text")
    return value


def _finite_values(value: Any) -> Any:
    """An axis may also hold lists and mappings, such as sets of flags."""
    return [item if isinstance(item, list | dict) else _scalar(item) for item in _one_or_more(value)]


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return _not_boolean(value)
    text = value.lower().replace(" ", "")
    if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d)", text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    part = r"(\d+(?:\.\d+)?)(d|h|m|s)(?:ays?|ours?|in(?:ute)?s?|ec(?:ond)?s?)?"
    if re.fullmatch(f"(?:{part})+", text):
        unit = {"d": 86400, "h": 3600, "m": 60, "s": 1}
        return sum(float(number) * unit[letter] for number, letter in re.findall(part, text))
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    raise ValueError("should be a duration, such as 90s, 100m, 1h30m or 01:30:00")


def _megabytes(value: Any) -> Any:
    if not isinstance(value, str):
        return _not_boolean(value)
    if size := re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([mgt])(?:i?b)?)?", value.lower()):
        return round(float(size[1]) * 1024 ** "mgt".index(size[2] or "m"))
    raise ValueError("should be a size, such as 500M or 16G")


def _date(value: Any) -> Any:
    if found := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", str(value).strip()):
        return datetime.date(*map(int, found.groups()))
    raise ValueError("should be a date with the year first, such as 2027-01-31")


def _name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value):
        raise ValueError("should be a name of letters, digits and _, so that templates can use it")
    return value


def _label(value: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", value):
        raise ValueError("should be a name of letters, digits and . _ -")
    return value


def _variable_name(value: str) -> str:
    if not value or "=" in value:
        raise ValueError("is not the name of an environment variable")
    return value


def _patterns(patterns: list[str]) -> list[str]:
    import regex  # It takes a while to load.

    for pattern in patterns:
        try:
            if not is_template(pattern) and regex.search(pattern, ""):
                raise ValueError(f"{pattern!r} is found even in an empty line")
        except (regex.error, OverflowError, RecursionError) as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return patterns


_SCALAR = {"type": ["string", "number", "boolean"]}
_NUMBER_OR_TEXT = WithJsonSchema({"type": ["string", "number"]})

Text = Annotated[str, BeforeValidator(_text), WithJsonSchema(_SCALAR)]
Date = Annotated[datetime.date, BeforeValidator(_date)]
Name = Annotated[str, AfterValidator(_name)]
Label = Annotated[str, AfterValidator(_label)]
Words = Annotated[list[Text], BeforeValidator(_words)]
Texts = Annotated[
    list[Text],
    BeforeValidator(_one_or_more),
    WithJsonSchema({"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]}),
]
Patterns = Annotated[Texts, AfterValidator(_patterns)]
Value = Annotated[Scalar, BeforeValidator(_scalar)]
Values = Annotated[list[Value], BeforeValidator(_one_or_more), WithJsonSchema({})]
AxisValues = Annotated[list[JsonValue], BeforeValidator(_finite_values), WithJsonSchema({})]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Tolerance = Annotated[float, Field(ge=0), BeforeValidator(_not_boolean)]
Whole = Annotated[int, Field(ge=0), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_boolean)]
Ranks = Annotated[int, Field(ge=1, le=1_000_000), BeforeValidator(_not_boolean)]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_seconds), _NUMBER_OR_TEXT]
Megabytes = Annotated[int, Field(gt=0), BeforeValidator(_megabytes), _NUMBER_OR_TEXT]
Environment = dict[Annotated[str, AfterValidator(_variable_name)], Text | None]
