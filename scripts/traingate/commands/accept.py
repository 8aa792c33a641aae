"""Making a build's values the expected ones."""

import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from traingate.archive.layout import list_builds
from traingate.archive.reading import WINDOW, may_hold, read_build, same_suite
from traingate.checks.expected_table import lookup
from traingate.checks.tolerance import Tolerance
from traingate.commands.edits import Edit, text_of
from traingate.commands.suite_edit import deciding_layer, set_number, value_at, written_check
from traingate.commands.table_edit import TableEdit
from traingate.config.yaml_file import parse_yaml
from traingate.errors import UserError, did_you_mean
from traingate.records.assets import workflow_root
from traingate.records.summary import (
    CheckResult,
    Params,
    SuiteResult,
    Summary,
    describe,
    has_acceptable_value,
    table_keys,
)

_MARK = "  # accepted: "


class Chosen(NamedTuple):
    suite: SuiteResult
    check: CheckResult

    def __str__(self) -> str:
        where = f" [{describe(self.check['params'])}]" if self.check["params"] else ""
        return f"{self.suite['name']}: {self.check['name']}{where}"


def choose(build: Summary, suite_name: str | None, check_name: str | None) -> list[Chosen]:
    """The checks with a yardstick that did not pass; if all passed, every one with a stored value."""
    if not build["complete"]:
        raise UserError(f"the build {build['build']} was stopped before its end, so it cannot be accepted")
    found = [Chosen(s, c) for s in build["suites"] for c in s["checks"] if "against" in c]
    for what, name in (("suite", suite_name), ("check", check_name)):
        names = [getattr(chosen, what)["name"] for chosen in found]
        if name is not None and name not in names:
            raise UserError(f"no {what} {name!r} has values to accept{did_you_mean(name, names)}")
        found = [chosen for chosen, own in zip(found, names, strict=True) if name in (None, own)]
    failed = [chosen for chosen in found if chosen.check["verdict"] in ("fail", "error")]
    picked = failed or [c for c in found if c.check["against"] == "stored" and c.check["verdict"] == "pass"]
    if not picked:
        raise UserError(
            f"the build {build['build']} judged no `expected` check, and no `history` check failed"
        )
    for suite in {chosen.suite["name"]: chosen.suite for chosen in picked}.values():
        for case in suite["cases"]:
            if case["status"] not in ("ok", "skipped"):
                which = f"{suite['name']}: the case {describe(case['params']) or case['id']}"
                raise UserError(f"{which} ended as {case['status']}, so the suite cannot be accepted")
    for chosen in picked:
        if not has_acceptable_value(chosen.check):
            raise UserError(f"{chosen} has no finite value to accept: {chosen.check['message']}")
    return picked


def edits_for(build: Summary, picked: list[Chosen], reason: str) -> list[Edit]:
    tables: defaultdict[str, list[Chosen]] = defaultdict(list)
    literals: defaultdict[str, dict[str, SuiteResult]] = defaultdict(dict)
    for chosen in picked:
        if "table" in chosen.check:
            tables[chosen.check["table"]["file"]].append(chosen)
        elif chosen.check["against"] == "stored":
            literals[chosen.suite["file"]][chosen.check["name"]] = chosen.suite
    for file in {chosen.suite["file"] for chosen in picked if chosen.check["against"] == "stored"}:
        if not Path(file).is_file():
            raise UserError(
                f"{file}: the suite is no longer there; accept in the checkout that ran the build"
            )
        if Path(file).is_relative_to(workflow_root()) and not Path.cwd().is_relative_to(workflow_root()):
            raise UserError(f"{file} is a part of traingate itself; `traingate init` makes a copy to change")
    note = f"{' '.join(reason.split())} (build {build['build']})"
    edits = [_table(build, Path(file), group, note) for file, group in tables.items()]
    for file, checks in literals.items():
        text = text_of(Path(file))
        for name, suite in checks.items():
            text = _literal(build, text, suite, name, note)
        edits.append(Edit(Path(file), text))
    return edits


def refuse_shared_values(archive: Path, build: Summary, picked: list[Chosen], edits: list[Edit]) -> None:
    """A number in the suite file also judges the other sites that run the suite, unless they override it."""
    changed = {str(edit.path) for edit in edits if edit.diff()}
    literal = {
        c.suite["name"]: c for c in picked if c.check["against"] == "stored" and "table" not in c.check
    }
    for name, chosen in literal.items():
        if (file := chosen.suite["file"]) not in changed:
            continue
        text = text_of(Path(file))
        places = set()
        for other in islice((b for b in list_builds(archive) if may_hold(b, [name])), WINDOW):
            old = read_build(other, [])
            if old and (same := same_suite(old, [name])) and same["verdict"] != "skip":
                places.add((old["site"], old["tier"]))
        own = deciding_layer(text, file, build["site"], build["tier"], ("checks",))
        for site, tier in sorted(places):
            if site != build["site"] and deciding_layer(text, file, site, tier, ("checks",)) == own:
                raise UserError(
                    f"{chosen}: its `value` also judges the site {site}; give a `table` in its place"
                )


def _table(build: Summary, path: Path, group: list[Chosen], note: str) -> Edit:
    table = TableEdit(path)
    sharing = [
        Chosen(s, c)
        for s in build["suites"]
        for c in s["checks"]
        if c.get("table", {}).get("file") == str(path)
    ]
    repeats: defaultdict[str, list[CheckResult]] = defaultdict(list)
    for chosen in sharing:
        repeats[_identity(chosen)].append(chosen.check)
    cases = {(suite["name"], case["id"]): case for suite in build["suites"] for case in suite["cases"]}

    def keys_of(chosen: Chosen) -> Params:
        case = cases[chosen.suite["name"], chosen.check["cases"][0]]
        return table_keys(build["site"], build["tier"], case) | chosen.check["params"]

    written: dict[str, dict[str, float]] = {}
    kinds = {(suite["name"], check["name"]): suite for suite, check in group}
    better = {key: written_check(suite, key[1])[1].get("better") for key, suite in kinds.items()}
    for chosen in group:
        if (identity := _identity(chosen)) in written:
            continue
        suite, check = chosen
        keys = keys_of(chosen)
        keys.pop("repeat", None)
        needed = ["site", *(["tier"] if table.is_new else [])]
        needed += [axis for axis in keys if axis in suite["axes"]]
        written[identity] = _merged(repeats[identity], better[suite["name"], check["name"]])
        table.put(check["table"], keys, needed, written[identity], note)
    edit = Edit(path, table.text())

    # The checks' own reader has the last word on what the new table says.
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, path.name)
        draft.write_text(edit.text, encoding="utf-8", errors="replace")
        for chosen in sharing:
            keys = keys_of(chosen)
            if _stored(chosen, keys, draft) != written.get(_identity(chosen), _stored(chosen, keys, path)):
                raise UserError(
                    f"{path}: its keys cannot tell the row of {chosen} from another; edit it by hand"
                )
    return edit


def _identity(chosen: Chosen) -> str:
    params = {axis: value for axis, value in chosen.check["params"].items() if axis != "repeat"}
    return repr((chosen.suite["name"], chosen.check["name"], chosen.check["table"], params))


def _stored(chosen: Chosen, keys: Params, file: Path) -> dict[str, float] | None:
    try:
        found = lookup({**chosen.check["table"], "file": str(file)}, keys)
    except UserError:
        return None
    if isinstance(found, dict):
        return {str(step): value for step, value in found.items()}
    return None if found is None else {"": found}


def _merged(checks: Iterable[CheckResult], better: str | None) -> dict[str, float]:
    """Of several runs the worst, so that all of them pass; with no better side, their mean."""
    by_step: defaultdict[str, list[float]] = defaultdict(list)
    for check in checks:
        for step, value in check.get("measured", {}).items():
            by_step[step] += [] if value is None else [value]
    pick = {"higher": min, "lower": max}.get(better or "", statistics.mean)
    return {step: float(pick(values)) for step, values in by_step.items() if values}


def _literal(build: Summary, text: str, suite: SuiteResult, name: str, note: str) -> str:
    index, keys = written_check(suite, name)
    path = (*deciding_layer(text, suite["file"], build["site"], build["tier"], ("checks",)), index)
    document = parse_yaml(text, suite["file"])
    now = value_at(document.data, path)
    if not isinstance(now, dict) or any(now.get(key) != keys.get(key) for key in ("kind", "name", "metric")):
        raise document.error(path, f"the check {name} has moved or changed since the build")
    checks = [check for check in suite["checks"] if check["name"] == name]
    value = _merged(checks, keys.get("better"))[""]
    limits = [keys.get(key) or 0 for key in ("abs_tol", "rel_tol")]
    measured = [v for check in checks for v in check.get("measured", {}).values() if v is not None]
    templated = any(isinstance(number, str) for number in (now.get("value", ""), *limits))
    tolerance = Tolerance(limits[0], limits[1], keys.get("better") or "neither")
    if templated or any(tolerance.used(own, value) > 1 for own in measured):
        raise document.error((*path, "value"), "no one number suits every case; give a `table` in its place")
    if now["value"] == value:
        return text
    lines = set_number(text, suite["file"], (*path, "value"), value).split("\n")
    at = int(document.places[(*path, "value")].rpartition(":")[2]) - 1
    lines[at] = f"{lines[at].partition(_MARK)[0]}{_MARK}{note}"
    return "\n".join(lines)
