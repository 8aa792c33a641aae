"""One entry of a suite's `checks`. Its kind, which may be a plugin's, says which keys it has."""

from typing import Annotated, Any

from pydantic import GetJsonSchemaHandler, PlainValidator
from pydantic_core import core_schema

from traingate import plugins
from traingate.config.fields import lower_choices
from traingate.errors import did_you_mean

PLANNED_ONLY = "expect"


def _written_kinds() -> list[str]:
    return [kind for kind in plugins.names("check") if kind != PLANNED_ONLY]


def _of_its_kind(data: Any) -> Any:
    if not isinstance(data, dict):
        raise ValueError("should be a mapping of keys to values")
    if "kind" not in data:
        raise ValueError(f"the key 'kind' is missing among {', '.join(map(str, data))}")
    spellings = [data["kind"], lower_choices(data)["kind"]]
    if not (known := [kind for kind in _written_kinds() if kind in spellings]):
        raise ValueError(f"unknown kind {data['kind']!r}{did_you_mean(data['kind'], _written_kinds())}")
    return plugins.find("check", known[0]).model_validate(data)


class _EveryKind:
    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        choices = []
        for kind in _written_kinds():
            model = plugins.find("check", kind)
            model.model_rebuild()
            # Only an inner model gets a named definition.
            choices.append(handler(core_schema.list_schema(model.__pydantic_core_schema__))["items"])
            schema = handler.resolve_ref_schema(choices[-1])
            schema["properties"] = {"kind": {"const": kind, "type": "string"}, **schema["properties"]}
            schema["required"] = ["kind", *schema.get("required", [])]
        return {"oneOf": choices}


AnyCheck = Annotated[Any, PlainValidator(_of_its_kind), _EveryKind()]
