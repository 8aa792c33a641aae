"""What the probe's verdicts cover, and where in the model and among the ranks a fault lies."""

from collections import defaultdict
from typing import NamedTuple

from traingate.records.summary import CheckResult, RankCell, RankGrid, Scope, SuiteResult, Summary, describe
from traingate.report.words import some

MOST_SCOPES = 4  # in a terminal, a summary, or the top of a page; each case's entry has its own
_FRAMEWORKS = ("torch", "deepspeed", "megatron-core", "tensorflow", "jax", "paddlepaddle", "horovod")


class SharedScope(NamedTuple):
    where: str  # the suites and cases that have it
    lines: list[tuple[str, str]]
    first: CheckResult


def scopes_of(summary: Summary) -> list[SharedScope]:
    """Each distinct one once, those that left something out first."""
    alike: dict[str, list[tuple[str, CheckResult]]] = defaultdict(list)
    for suite in summary["suites"]:
        for check in (check for check in suite["checks"] if "scope" in check):
            alike[repr(check["scope"])].append(
                (f"{suite['name']} {describe(check['params'])}".strip(), check)
            )
    scopes = [
        SharedScope(some(list(dict(own))), scope_lines(own[0][1]["scope"]), own[0][1])
        for own in alike.values()
    ]
    return sorted(scopes, key=lambda shared: not shared.first["scope"]["left_out"])


def scope_lines(scope: Scope) -> list[tuple[str, str]]:
    return [
        *(("Compared", text) for text in scope["compared"]),
        *(("Left out", t) for t in scope["left_out"]),
    ]


def own_scopes(suite: SuiteResult) -> list[Scope | None]:
    """For each check. Of the results that one check gives for a case, only the first holds the scope."""
    keys = [(check["kind"], *check["cases"]) for check in suite["checks"]]
    latest: dict[tuple[str, ...], Scope] = {}
    scopes = []
    for key, check in zip(keys, suite["checks"], strict=True):
        if "scope" in check:
            latest[key] = check["scope"]
        scopes.append(latest.get(key))
    return scopes


def whereabouts(check: CheckResult) -> list[tuple[str, str]]:
    lines = []
    if place := check.get("place"):
        source = f" ({place['file']}:{place['line']})" if place["file"] else ""
        lines.append(("First differs in", f"{place['module'] or 'the model itself'}{source}"))
    if layout := check.get("layout"):
        wrong = [_seat(layout, cell) for cell in layout["cells"] if cell["wrong"]]
        if wrong and len(layout["cells"]) > 1:
            lines.append(
                ("Ranks", f"all {len(wrong)}" if len(wrong) == len(layout["cells"]) else some(wrong, 4))
            )
    return lines


def rank_table(layout: RankGrid) -> list[tuple[str, list[list[RankCell]]]]:
    """Each row's name, and the ranks in each of its columns."""
    seats = defaultdict(list)
    for cell in layout["cells"]:
        seats[cell["row"], cell["column"]].append(cell)
    columns = range(len(layout["columns"]))
    return [(name, [seats[row, column] for column in columns]) for row, name in enumerate(layout["rows"])]


def _seat(layout: RankGrid, cell: RankCell) -> str:
    axes = ((layout["rows"], cell["row"]), (layout["columns"], cell["column"]))
    parts = [*(names[at] for names, at in axes if len(names) > 1), f"{cell['host']} {cell['device']}".strip()]
    about = ", ".join(filter(None, parts))
    return f"{cell['rank']} ({about})" if about else str(cell["rank"])


def trainers_software(summary: Summary) -> list[str]:
    """What the trainers ran on. Of their packages, only the frameworks."""
    found = (
        f"{name.removeprefix('package ')} {version}"
        for suite in summary["suites"]
        for versions in suite.get("software", [])
        for name, version in versions.items()
        if not name.startswith("package ") or name.removeprefix("package ") in _FRAMEWORKS
    )
    return list(dict.fromkeys(found))
