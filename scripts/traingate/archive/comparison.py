"""Two builds side by side, as text, and limits on how far their values may differ."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from traingate.archive.differences import differences
from traingate.archive.matching import Cell, cell, one_sided
from traingate.archive.reading import same_suite
from traingate.checks.outcome import CannotJudge
from traingate.checks.tolerance import Tolerance
from traingate.errors import UserError, did_you_mean
from traingate.records.summary import Params, SuiteResult, Summary, describe

ABSENT = "-"
Row = tuple[str, str, str, str]  # what, in A, in B, a remark
Entry = str | float
_GAP: Row = ("", "", "", "")


def compare(first: Summary, second: Summary) -> str:
    rows: list[Row] = [
        (key, str(first[key]), str(second[key]), "") for key in ("build", "verdict", "tier", "started")
    ]
    rows += [(d["what"], d["before"], d["after"], d["side"]) for d in differences(first, second)]
    unmatched = {suite["name"]: suite for suite in first["suites"]}
    for suite in second["suites"]:
        other = _counterpart(first, suite)
        rows += [_GAP, (suite["name"], other["verdict"] if other else ABSENT, suite["verdict"], "")]
        if other:
            unmatched.pop(other["name"], None)
            rows += _suite_rows(other, suite)
    for name, suite in unmatched.items():
        rows += [_GAP, (name, suite["verdict"], ABSENT, "")]
    return _aligned(pd.DataFrame(rows, dtype=object))


def _counterpart(build: Summary, suite: SuiteResult) -> SuiteResult | None:
    renamed = next((own for own in build["suites"] if suite["name"] in own["formerly"]), None)
    return same_suite(build, [suite["name"], *suite["formerly"]]) or renamed


class Limit(NamedTuple):
    name: str  # of a metric, or of a check
    amount: str
    tolerance: Tolerance


def parse_limit(text: str, better: str) -> Limit:
    """
    >>> parse_limit("step_time=5%", "lower").tolerance.rel_tol
    0.05
    """
    name, _, amount = (part.strip() for part in text.rpartition("="))
    try:
        size = float(amount.removesuffix("%"))
    except ValueError:
        size = math.nan
    if not name or not 0 <= size < math.inf:
        raise UserError(f"{text}: a limit should look like step_time=5% or accuracy=0.5")
    absolute, relative = (0, size / 100) if amount.endswith("%") else (size, 0)
    return Limit(name, amount, Tolerance(absolute, relative, better))


def beyond_limit(first: Summary, second: Summary, limit: Limit) -> list[str]:
    """Each value of the first build that is too much worse in the second, or cannot be found there."""
    found, compared = [], 0
    for suite in first["suites"]:
        other = _counterpart(second, suite)
        implied = one_sided(suite["axes"], other["axes"]) if other else frozenset()
        now = {cell(params) - implied: value for params, value in _values(other, limit.name)} if other else {}
        for params, before in _values(suite, limit.name):
            compared += 1
            after, title = now.get(cell(params) - implied), f"{suite['name']}: {_title(limit.name, params)}"
            if before is None or after is None:
                found.append(
                    f"{title} has no sound value in {(first if before is None else second)['build']}"
                )
            elif limit.tolerance.used(after, before) > 1:
                found.append(f"{title} went from {before:.10g} to {after:.10g}, by more than {limit.amount}")
            else:
                try:
                    limit.tolerance.refuse_if_zero_passes([before])
                except CannotJudge:
                    found.append(f"{title} is {before:.10g}, so even 0 would be within {limit.amount}")
    if not compared:
        names = {name for suite in first["suites"] for case in suite["cases"] for name in case["values"]}
        names |= {check["name"] for suite in first["suites"] for check in suite["checks"]}
        raise UserError(
            f"the build {first['build']} has no value of {limit.name}{did_you_mean(limit.name, names)}"
        )
    return found


def _values(suite: SuiteResult, name: str) -> list[tuple[Params, float | None]]:
    """The value is None where a case lacks it, or its run could not be judged."""
    ran = [case for case in suite["cases"] if case["status"] != "skipped"]
    if any(name in case["values"] for case in ran):
        errors = (check for check in suite["checks"] if check["verdict"] == "error")
        unsound = {
            check["cases"][0]
            for check in errors
            if check["cases"] and check.get("value") is None and "against" not in check
        }
        return [(case["params"], None if case["id"] in unsound else case["values"].get(name)) for case in ran]
    checks = (check for check in suite["checks"] if check["name"] == name)
    return [
        (c["params"], c.get("value")) for c in checks if c["verdict"] != "skip" or c.get("value") is not None
    ]


def _title(name: str, params: Params) -> str:
    return f"{name} [{describe(params)}]" if params else name


def _aligned(table: pd.DataFrame) -> str:
    table = table.map(lambda text: "".join(c if c.isprintable() else " " for c in text))
    # One long setting must not push every other row off the screen.
    widths = table.map(len).max().clip(upper=pd.Series([60, 40, 40, 40]))
    first, *others = (table[column].str.ljust(width) for column, width in widths.items())
    return "".join(first.str.cat(pd.concat(others, axis="columns"), sep="  ").str.rstrip() + "\n")


def _suite_rows(first: SuiteResult, second: SuiteResult) -> Iterator[Row]:
    implied = one_sided(first["axes"], second["axes"])
    sides = {"new": _entries(second, implied), "old": _entries(first, implied)}
    table = pd.concat(sides, axis="columns", sort=False)
    titles = table["new", "title"].combine_first(table["old", "title"])
    old, new = table["old", "entry"].fillna(ABSENT), table["new", "entry"].fillna(ABSENT)
    differs = old != new
    for title, before, after in zip(titles[differs], old[differs], new[differs], strict=True):
        comparable = isinstance(before, float) and isinstance(after, float) and before
        change = f"{(after - before) / abs(before):+.3%}" if comparable else ""
        yield f"  {title}", _shown(before), _shown(after), change
    yield f"  {(~differs).sum()} verdicts, statuses and values are the same", "", "", ""


def _entries(suite: SuiteResult, implied: Cell) -> pd.DataFrame:
    found: list[tuple[str, str, Params, Entry]] = []
    found += [("check", check["name"], check["params"], check["verdict"]) for check in suite["checks"]]
    found += [("case", "case", case["params"], case["status"]) for case in suite["cases"]]
    found += [
        ("value", metric, case["params"], "not finite" if value is None else float(value))
        for case in suite["cases"]
        for metric, value in case["values"].items()
    ]
    rows = {
        repr((kind, name, sorted(cell(params) - implied))): (_title(name, params), entry)
        for kind, name, params, entry in found
    }
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=["title", "entry"], dtype=object)


def _shown(entry: Entry) -> str:
    return entry if isinstance(entry, str) else f"{entry:.10g}"
