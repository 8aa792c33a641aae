"""Which cases each check judges, alone or together."""

from collections.abc import Mapping

from traingate.checks.check import Group
from traingate.config.load_suite import LoadedSuite
from traingate.config.yaml_file import KeyPath
from traingate.errors import did_you_mean
from traingate.plan.cases import ExpandedCase
from traingate.plan.job import launch_signature
from traingate.plan.matrix import REPEAT, VARIANT, Axes, require_value
from traingate.records.summary import Params, Scalar, describe


class Pairing:
    """What a kind's `groups` is given. `chosen` are the cases that the check at `path` may judge."""

    def __init__(self, suite: LoadedSuite, axes: Axes, cases: list[ExpandedCase]) -> None:
        self.suite, self.axes, self.cases = suite, axes, cases
        self.chosen = cases
        self.path: KeyPath = ()
        self._signatures: dict[str, str] = {}

    def each(self) -> list[Group]:
        return [_group(case.planned["params"], [case]) for case in self.chosen]

    def repeats(self) -> list[Group]:
        return [_group(params, cases) for params, cases in _grouped(self.chosen, REPEAT)]

    def across(self, axis: str) -> list[Group]:
        path = (*self.path, "across")
        self._require_axis(axis, path)
        groups = _grouped(self.chosen, axis)
        if groups and all(len(cases) < 2 for _, cases in groups):
            raise self.suite.document.error(path, f"no two cases differ only in {axis}: nothing to compare")
        for _, cases in groups:
            self._refuse_twins(cases, path)
        return [_group(params, cases, fewest=2) for params, cases in groups]

    def against(self, reference: Mapping[str, Scalar]) -> list[Group]:
        reference, path = dict(reference), (*self.path, "reference")
        for axis, value in reference.items():
            self._require_axis(axis, (*path, axis))
            require_value(self.suite, (*path, axis), value, self.axes[axis])
        references = [case for case in self.cases if reference.items() <= case.planned["params"].items()]
        by_cell = {tuple(case.planned["params"].values()): case for case in references}
        implicit = [axis for axis in (VARIANT, REPEAT) if axis in self.axes and axis not in reference]
        shared: dict[tuple[Scalar, ...], list[ExpandedCase]] = {}
        for case in references:
            shared.setdefault(tuple(case.planned["params"][axis] for axis in implicit), []).append(case)
        groups = []
        for case in self.chosen:
            params = case.planned["params"]
            if reference.items() <= params.items():
                continue
            partner = by_cell.get(tuple((params | reference).values()))
            candidates = [partner] if partner else shared.get(tuple(params[axis] for axis in implicit), [])
            if len(candidates) != 1:
                cause = f"{describe(params)} has no reference: {describe(params | reference)} is excluded"
                raise self.suite.document.error(path, cause)
            self._refuse_twins([case, *candidates], path)
            groups.append(_group(params, [case, *candidates], fewest=2))
        if len(references) == len(self.cases):
            raise self.suite.document.error(path, "every case is a reference: nothing to compare")
        return groups

    def _require_axis(self, axis: str, path: KeyPath) -> None:
        if axis not in self.axes:
            raise self.suite.document.error(path, f"no axis {axis!r}{did_you_mean(axis, self.axes)}")

    def _refuse_twins(self, cases: list[ExpandedCase], path: KeyPath) -> None:
        seen: dict[str, Params] = {}
        for case in cases:
            planned = case.planned
            if planned["job"] is None:
                continue
            if planned["id"] not in self._signatures:
                self._signatures[planned["id"]] = launch_signature(planned["job"])
            twin = seen.setdefault(self._signatures[planned["id"]], planned["params"])
            if axes := [axis for axis in twin if twin[axis] != planned["params"][axis] and axis != REPEAT]:
                raise self.suite.document.error(
                    path,
                    f"{describe(twin)} and {describe(planned['params'])} have the same command, environment "
                    f"and launch, so comparing them proves nothing; use {' and '.join(axes)} in `run`",
                )


def _group(params: Params, cases: list[ExpandedCase], fewest: int = 1) -> Group:
    job = cases[0].planned["job"]
    return Group(params, [case.planned["id"] for case in cases], job["ranks"] if job else 0, fewest)


def _grouped(cases: list[ExpandedCase], axis: str) -> list[tuple[Params, list[ExpandedCase]]]:
    groups: dict[tuple[Scalar, ...], tuple[Params, list[ExpandedCase]]] = {}
    for case in cases:
        params = {name: value for name, value in case.planned["params"].items() if name != axis}
        groups.setdefault(tuple(params.values()), (params, []))[1].append(case)
    return list(groups.values())
