"""Running a part: one suite of a battery, or with `--only` some suites and cases."""

from pathlib import Path

from traingate.config.battery import PARTS
from traingate.config.load_suite import find_suites
from traingate.config.overrides import parse_value
from traingate.config.settings import Settings
from traingate.errors import UserError, did_you_mean
from traingate.records.plan import PlannedCase
from traingate.records.summary import Scalar, as_text


def with_battery_files(settings: Settings) -> Settings:
    """A battery's suite, such as NAME_resume, has no file. Naming it means `NAME --only NAME_resume`."""
    files = {entry: file for entry in settings.suites if (file := _battery_of(entry))}
    if not files:
        return settings
    others = [entry for entry in settings.suites if entry not in files]
    names = [path.stem for path in find_suites(others)] if others else []
    names += [Path(entry).name for entry in files]
    suites = list(dict.fromkeys(files.get(entry, entry) for entry in settings.suites))
    return settings.model_copy(update={"suites": suites, "only": [*settings.only, *names]})


def _battery_of(entry: str) -> str | None:
    stem, _, part = entry.rpartition("_")
    if part not in PARTS or _is_found(entry):
        return None
    return next((file for file in (f"{stem}.yaml", f"{stem}.yml", stem) if _is_found(file)), None)


def _is_found(entry: str) -> bool:
    try:
        return bool(find_suites([entry]))
    except UserError:
        return False


def deselect(suites_cases: list[tuple[str, PlannedCase]], only: list[str]) -> list[tuple[str, PlannedCase]]:
    """The cases to leave out. Values of one axis are alternatives; suites and axes must all fit."""
    if not only:
        return []
    cases = [case for _, case in suites_cases]
    known = {name for suite, case in suites_cases for name in (case["id"], f"{suite}/{case['id']}")}
    names = {suite for suite, _ in suites_cases}
    ids, suites = known.intersection(only), set()
    for entry in (entry for entry in only if "=" not in entry and entry not in ids):
        meant = names & {entry} or names & {f"{entry}_{part}" for part in PARTS}
        if not meant:
            near = did_you_mean(entry, known | names)
            raise UserError(f"--only {entry}: no case has this id, and no suite this name{near}")
        suites |= meant
    wanted: dict[str, list[Scalar]] = {}
    for entry in (entry for entry in only if "=" in entry):
        axis, _, text = entry.partition("=")
        values = list(dict.fromkeys(case["params"][axis] for case in cases if axis in case["params"]))
        if not values:
            axes = {name for case in cases for name in case["params"]}
            raise UserError(f"--only {entry}: no suite has this axis{did_you_mean(axis, axes)}")
        typed = parse_value(text)
        if not (named := [value for value in values if value == typed or as_text(value) == text]):
            raise UserError(f"--only {entry}: no such value{did_you_mean(text, map(as_text, values))}")
        wanted.setdefault(axis, []).extend(named)

    def selected(suite: str, case: PlannedCase) -> bool:
        if suites and suite not in suites:
            return False
        fits = all(axis in case["params"] and case["params"][axis] in wanted[axis] for axis in wanted)
        return case["id"] in ids or f"{suite}/{case['id']}" in ids or (fits if wanted else not ids)

    left_out = [(suite, case) for suite, case in suites_cases if not selected(suite, case)]
    if len(left_out) == len(cases):
        raise UserError(f"--only {' '.join(only)}: no case has all of these")
    return left_out
