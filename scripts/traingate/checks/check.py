"""The base of every kind of check, built in or the user's."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
from pydantic import (
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from traingate import plugins
from traingate.checks.outcome import Outcome
from traingate.config.fields import RENDERED, Closed, Text, is_template
from traingate.config.suite import Condition
from traingate.errors import UserError, did_you_mean
from traingate.records.series import NO_STEP
from traingate.records.summary import Params, Scalar

Outcomes = Outcome | Iterable[Outcome]
_NUMBERS = (int, float, bool, int | None, float | None)


@dataclass
class Group:
    """The cases of one planned check."""

    params: Params
    ids: list[str]  # the judged case first
    ranks: int  # of that case
    fewest: int = 1  # with fewer of them there is nothing to compare


class Cases(Protocol):
    """The cases that a check's `where` leaves, to be put into groups."""

    def each(self) -> list[Group]: ...

    def across(self, axis: str) -> list[Group]:
        """Those that differ only in this axis."""

    def against(self, reference: Mapping[str, Scalar]) -> list[Group]:
        """Each with the case that has these values, and is otherwise like it."""

    def repeats(self) -> list[Group]: ...


@dataclass(frozen=True)
class Traits:
    """What the rest of the program may know of a kind."""

    several: bool = False  # each outcome is a result of its own
    symmetric: bool = False  # it judges all of its cases, and not the first against the others
    counts: bool = True  # its pass means that something was checked
    calibrated: bool = False
    yardstick: Literal["", "stored", "history", "baseline"] = ""  # what `accept` changes
    topic: Literal["", "ranks", "resume", "reference"] = ""  # what it compares, for hints


class Check(Closed):
    """A subclass sets `kind`, declares its keys as annotated attributes, and defines `judge`."""

    kind: ClassVar[str]
    traits: ClassVar[Traits] = Traits()

    name: Text | None = None
    """Unique in the suite; by default from the kind and the metric."""
    where: Condition | None = None
    """Judge only the cases with these axis values, or for which this expression is true."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "kind" in vars(cls):
            plugins.register("check", cls.kind, cls)

    def groups(self, cases: Cases) -> list[Group]:
        """Which cases `judge` is given together."""
        return cases.each()

    def judge(self, *cases: Any, **_: Any) -> Outcomes:
        """Given the Evidence of each case, and only if it is whole, its own and finite."""
        raise NotImplementedError(f"the kind {self.kind} has no method `judge`")

    def result(
        self, passed: bool, message: str, *, step: int | None = None, value: float | None = None
    ) -> Outcome:
        """`step` is where it first went wrong, and `value` the number that decided."""
        if not isinstance(passed, bool | np.bool_):
            raise TypeError(f"`passed` should be True or False, not {passed!r:.60}")
        first = None if passed or step is None or step == NO_STEP else int(step)
        measured = None if value is None else float(value)
        return Outcome("pass" if passed else "fail", str(message), first, measured)

    # The members below are private to the package.

    def explain(self, *cases: Any, **_: Any) -> Outcomes:
        """Called in place of `judge` where evidence is flawed. It can say what failed, and never pass."""
        return ()

    def may_skip(self) -> bool:
        """Whether `judge` may find nothing to compare, without that being an error of its own."""
        return self.traits.yardstick in ("history", "baseline")

    def why_it_cannot_fail(self) -> str:
        return ""

    def metric_named(self) -> str | None:
        return metric if isinstance(metric := getattr(self, "metric", None), str) else None

    def stages_named(self) -> dict[str, str | None]:
        """By key."""
        return {"stage": getattr(self, "stage", None)}

    def partial_stages(self) -> list[str]:
        """Those that together make one run, so that `expect` counts their steps together."""
        return []

    def pairs(self, *cases: Any, **_: Any) -> Iterator[Any]:
        """For calibration: who is compared, their values, and the reference if one is stored."""
        return iter(())

    @model_validator(mode="before")
    @classmethod
    def _own_keys(cls, data: Any) -> Any:
        keys = {field.alias or name for name, field in cls.model_fields.items()}
        for key in data.keys() - {"kind", *keys}:
            cause = ValueError(f"unknown key{did_you_mean(key, keys)}")
            raise ValidationError.from_exception_data(
                cls.kind,
                [{"type": "value_error", "loc": (str(key),), "input": data, "ctx": {"error": cause}}],
            )
        return {key: value for key, value in data.items() if key != "kind"}

    @field_validator("*", mode="wrap")
    @classmethod
    def _number_or_template(cls, value: Any, check: ValidatorFunctionWrapHandler, at: ValidationInfo) -> Any:
        is_number = cls.model_fields[at.field_name or ""].annotation in _NUMBERS
        return value if is_number and at.context is not RENDERED and is_template(value) else check(value)


def planned_check(kind: str, name: str, options: Mapping[str, Any]) -> Check:
    """From the rendered keys that a plan holds."""
    model: type[Check] = plugins.find("check", kind)
    return model.model_validate({**options, "name": name}, context=RENDERED)


def traits_of(kind: str) -> Traits:
    """An archive may hold kinds whose plugin is gone."""
    try:
        model: type[Check] = plugins.find("check", kind)
    except UserError:
        return Traits()
    return model.traits
