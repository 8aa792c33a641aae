"""LBANN's one-line text archive: ARCHIVE/PLAN/CLUSTER/COMPILER/SUITE.txt."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from traingate.archive.layout import names_in, safe_name, unique_suffix
from traingate.errors import UserError
from traingate.records.files import write_text
from traingate.records.plan import Plan
from traingate.records.results_folder import make_ignored_folder
from traingate.records.summary import CaseResult, Params, SuiteResult, Summary, as_text, describe

Column = Mapping[str, Any]  # axis -> a value or a list of them


def export_suites(archive: Path, plan: Plan, summary: Summary) -> Iterator[str]:
    """Writes a line for each suite with an `export` and each compiler; yields why any was left out."""
    exports = {suite["name"]: suite["export"] for suite in plan["suites"]}
    ci = plan["ci"]
    number = (ci["number"] if ci else "") or summary["build"]
    folder = archive / safe_name((ci["plan"] if ci else "") or "local") / safe_name(summary["site"])
    for suite in summary["suites"]:
        if not (export := exports.get(suite["name"])):
            continue
        for variant in variants_run(suite):
            path = folder / safe_name(as_text(variant.get("variant", "default"))) / f"{suite['name']}.txt"
            values = [lowest(suite, export["metric"], {**variant, **column}) for column in export["columns"]]
            if not summary["complete"] or plan["settings"].get("only"):
                obstacle = "only a part of the build ran"
            else:
                obstacle = _obstacle(suite, variant)
            if not obstacle and None in values:
                obstacle = f"column {values.index(None) + 1} has no finite {export['metric']}"
            if not obstacle:
                try:
                    make_ignored_folder(folder)
                    _add_line(path, ", ".join([safe_name(number), *(f"{value:f}" for value in values)]))
                except OSError as error:
                    obstacle = str(error.strerror)
                except UserError as error:
                    obstacle = str(error)
            if obstacle:
                yield f"{path.relative_to(archive)} got no line: {obstacle}"


def variants_run(suite: SuiteResult) -> list[Params]:
    ran = dict.fromkeys(
        case["params"].get("variant") for case in suite["cases"] if case["status"] != "skipped"
    )
    return [{} if variant is None else {"variant": variant} for variant in ran]


def label(column: Column) -> Params:
    """A column's selection as one value for each axis.

    >>> label({"model": ["a"], "procs": [1, 2]})
    {'model': 'a', 'procs': '1 or 2'}
    """
    choices = {axis: _listed(values) for axis, values in column.items()}
    return {axis: v[0] if len(v) == 1 else " or ".join(map(as_text, v)) for axis, v in choices.items()}


def selects(column: Column, params: Params) -> bool:
    return all(
        axis in params and as_text(params[axis]) in map(as_text, _listed(values))
        for axis, values in column.items()
    )


def lowest(suite: SuiteResult, metric: str, column: Column) -> float | None:
    """The minimum over a column's cases, ranks and instances; None unless every one that ran has a value."""
    own = label(column)
    values = [
        _lowest_of(case, metric)
        for case in suite["cases"]
        if case["status"] != "skipped" and (selects(column, case["params"]) or case["params"] == own)
    ]
    return None if None in values else min((value for value in values if value is not None), default=None)


def _lowest_of(case: CaseResult, metric: str) -> float | None:
    return case.get("lowest", case["values"].get(metric)) if case["status"] == "ok" else None


def _listed(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [values]


def _obstacle(suite: SuiteResult, variant: Params) -> str:
    own = {case["id"]: case for case in suite["cases"] if selects(variant, case["params"])}
    for case in own.values():
        if case["status"] not in ("ok", "skipped"):
            return f"the case {describe(case['params']) or case['id']} ended as {case['status']}"
    for check in suite["checks"]:
        if check["verdict"] == "error" and not own.keys().isdisjoint(check["cases"]):
            return f"the check {check['name']} could not be judged"
    return ""


def _add_line(path: Path, line: str) -> None:
    """Appending is unsafe on NFS, and rewriting could drop the line of a build that ends at the same time.

    So each line is first a file of its own, and whoever finds more of those after rewriting does it again.
    """
    singles = path.with_name(f".{path.name}.lines")
    write_text(singles / unique_suffix(), line)
    merged: list[str] = []
    while (present := sorted(names_in(singles))) != merged:
        try:
            lines = path.read_bytes().decode(errors="replace").splitlines()
        except FileNotFoundError:
            lines = []
        places = {old.partition(",")[0].strip(): index for index, old in enumerate(lines)}
        for name in present:
            if new := (singles / name).read_text(errors="replace").strip("\0\n"):
                index = places.setdefault(new.partition(",")[0], len(lines))
                lines[index : index + 1] = [new]
        write_text(path, "".join(f"{each}\n" for each in lines))
        merged = present
