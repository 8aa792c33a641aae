"""Every check that a suite will be judged by, named and resolved before any job starts."""

from collections import Counter
from collections.abc import Iterator

from pydantic_core import to_jsonable_python

from traingate import plugins
from traingate.checks.check import Check
from traingate.config.any_check import PLANNED_ONLY
from traingate.config.load_suite import LoadedSuite
from traingate.config.templates import Section
from traingate.config.yaml_file import KeyPath
from traingate.errors import UserError, did_you_mean
from traingate.plan.cases import Case
from traingate.plan.job import MAIN_STAGE
from traingate.plan.matrix import Axes, Condition
from traingate.plan.pairing import Pairing
from traingate.records.plan import PlannedCheck
from traingate.records.series import MEASURED_BY_RUNNER
from traingate.records.summary import describe


def plan_checks(suite: LoadedSuite, axes: Axes, cases: list[Case]) -> list[PlannedCheck]:
    names = _names(suite)
    _validate_references(suite, axes, names)
    pairing = Pairing(suite, axes, cases)
    planned: list[PlannedCheck] = []
    for index, (check, name) in enumerate(zip(suite.model.checks, names, strict=True)):
        planned += _instances(suite, pairing, check, name, ("checks", index))
    return planned + list(_unread_expectations(suite, cases))


def _instances(
    suite: LoadedSuite, pairing: Pairing, check: Check, name: str, path: KeyPath
) -> Iterator[PlannedCheck]:
    written = dict(suite.document.data["checks"][path[1]])
    where = Condition(suite, pairing.axes, (*path, "where"), written.pop("where", None))
    section = Section(type(check), suite.document, path, written)
    pairing.path = path
    pairing.chosen = [case for case in pairing.cases if not case.planned["job"] or where.holds(case.context)]
    try:
        groups = check.groups(pairing)
    except Exception as error:
        if not isinstance(error, UserError) and (blame := plugins.blame(error)):
            raise suite.document.error(path, blame) from None
        raise
    if not groups:
        _refuse_misspelt_values(suite, where, pairing.cases)
        skip = "`where` leaves no case to judge"
        yield PlannedCheck(name=name, kind=check.kind, params={}, cases=[], skip=skip, options={})
    by_id = {case.planned["id"]: case for case in pairing.cases}
    for group in groups:
        cases = [by_id[case_id] for case_id in group.ids]
        running = [case for case in cases if not case.planned["skip"]]
        skip = _why_skipped(cases) if len(running) < group.fewest else group.skip
        members = cases if skip else running
        options = section.resolve(members[0].context) if members[0].planned["job"] else {}
        yield PlannedCheck(
            name=name,
            kind=check.kind,
            params=group.params,
            cases=[case.planned["id"] for case in members],
            skip=skip,
            options=to_jsonable_python(options),
        )


def _refuse_misspelt_values(suite: LoadedSuite, where: Condition, cases: list[Case]) -> None:
    """Another tier may give a derived value that this one lacks, so only a near miss is refused."""
    for name, wanted in where.wanted.items():
        found = {value for case in cases if isinstance(value := case.planned["derived"].get(name), str)}
        for value in set(wanted) - found:
            if isinstance(value, str) and (hint := did_you_mean(value, found)).endswith("?"):
                raise suite.document.error((*where.path, name), f"no case has the value {value}{hint}")


def _why_skipped(cases: list[Case]) -> str:
    for case in cases:
        if reason := case.planned["skip"]:
            return reason if case is cases[0] else f"{describe(case.planned['params'])} is skipped: {reason}"
    return "the cases to compare with are excluded"


def _names(suite: LoadedSuite) -> list[str]:
    given = [check.name for check in suite.model.checks]
    names: list[str] = []
    for index, check in enumerate(suite.model.checks):
        if check.name and check.name in names:
            raise suite.document.error(("checks", index, "name"), f"another check is named {check.name!r}")
        stem = "_".join(filter(None, [check.kind, check.metric_named()]))
        name, number = check.name or stem, 1
        while not check.name and (name in names or name in given):
            number += 1
            name = f"{stem}_{number}"
        names.append(name)
    return names


def _validate_references(suite: LoadedSuite, axes: Axes, names: list[str]) -> None:
    model = suite.model

    def require(path: KeyPath, what: str, value: str | None, known: list[str]) -> None:
        if value is not None and value not in known and "{{" not in value + "".join(known):
            raise suite.document.error(path, f"no {what} {value!r}{did_you_mean(value, known)}")

    stages = list(model.run.stages or [MAIN_STAGE])
    metrics = [metric.rename.get(metric.name, metric.name) for metric in model.metrics if metric.name]
    metrics += [metric.name for metric in model.metrics if metric.name]
    all_named = bool(model.metrics) and all(metric.name for metric in model.metrics)
    for index, check in enumerate(model.checks):
        for key, stage in check.stages_named().items():
            require(("checks", index, key), "stage", stage, stages)
        if all_named:
            known = [*metrics, *MEASURED_BY_RUNNER]
            require(("checks", index, "metric"), "metric", check.metric_named(), known)
    for index, stage in enumerate(model.stops_early if isinstance(model.stops_early, list) else ()):
        require(("stops_early", index), "stage", stage, stages)
    for index, metric in enumerate(model.metrics):
        require(("metrics", index, "stage"), "stage", metric.stage, stages)
    for index, known_failure in enumerate(model.known_failures):
        require(("known_failures", index, "check"), "check", known_failure.check, names)
        Condition(suite, axes, ("known_failures", index, "where"), known_failure.where)
    for column in model.export.columns if model.export else ():
        Condition(suite, axes, ("export", "columns"), column)


def _unread_expectations(suite: LoadedSuite, cases: list[Case]) -> Iterator[PlannedCheck]:
    """Every `expect` binds every check. One whose source no check is sure to read also gets a result."""
    model = suite.model
    last = list(model.run.stages or [MAIN_STAGE])[-1]
    read = {
        (metric, getattr(check, "straight", None) or getattr(check, "stage", None) or last)
        for check in model.checks
        if not check.where and (metric := check.metric_named()) and metric not in MEASURED_BY_RUNNER
    }
    names: Counter[str] = Counter()
    for index, source in enumerate(model.metrics):
        rivals = any(other is not source and other.stage == source.stage for other in model.metrics)
        is_read = any(
            (metric == source.name if source.name else not rivals) and source.stage in (None, stage)
            for metric, stage in read
        )
        if is_read or not source.expect.model_fields_set:
            continue
        name = "_".join(filter(None, ["expect", source.name, source.stage]))
        names[name] += 1
        for case in (case.planned for case in cases):
            yield PlannedCheck(
                name=name if names[name] == 1 else f"{name}_{names[name]}",
                kind=PLANNED_ONLY,
                params=case["params"],
                cases=[case["id"]],
                skip=case["skip"],
                options={"metric": source.name, "stage": source.stage, "source": index},
            )
