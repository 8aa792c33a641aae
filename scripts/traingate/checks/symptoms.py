"""What the checks of one case show, in the terms that hints are drawn from."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Literal

from traingate.checks.check import traits_of
from traingate.records.summary import CaseResult, CheckResult, Params, Scalar, SuiteResult

Topic = Literal["loss", "gradient", "evaluation", "ranks", "resume", "repeat", "memory", "time", "reductions"]

_COSTS: dict[Topic, str] = {
    "memory": "memory|mem|rss",
    "time": "time|seconds|sec|ms|throughput|latency",
    "reductions": "reductions|allreduces?",
}
_VALUES: dict[Topic, str] = {
    "gradient": "grad|gradient|gnorm",
    "evaluation": "test|val|validation|eval",
    "loss": "loss|objective",
}


def topic(check: CheckResult) -> Topic | None:
    """What a check is about, by its kind and the words in its name and metric."""
    words = re.findall(r"[a-z]+", f"{check['name']} {check['metric'] or ''}".lower())

    def named(topics: dict[Topic, str]) -> Topic | None:
        return next(
            (key for key, names in topics.items() if any(re.fullmatch(names, w) for w in words)), None
        )

    compares = traits_of(check["kind"]).topic
    if "phase" in check:  # The probe has located it, so there is nothing to guess.
        return None
    if compares == "ranks" or compares == "resume":
        return compares
    if cost := named(_COSTS):
        return cost
    if "repeat" in words:
        return "repeat"
    about = named(_VALUES)
    return about if compares == "reference" or about == "evaluation" else None


def _values(case: CaseResult) -> Params:
    """With `accumulation` and `uneven_shards` worked out from the usual names, where they are not given."""
    values = case["derived"] | case["params"]

    def count(pattern: str) -> int | None:
        found = [value for name, value in values.items() if re.search(pattern, name) and type(value) is int]
        return found[0] if len(found) == 1 else None

    if steps := count("accum"):
        values.setdefault("accumulation", steps)
    if batch := count(r"^(global_|mini_?)?batch(_size)?$"):
        values.setdefault("uneven_shards", batch % (count("_per_model$") or case["ranks"] or 1) != 0)
    if case["ranks"] < 2:  # One rank passes every bug of several, which says nothing about even shards.
        values.pop("uneven_shards", None)
    return values


class Symptoms:
    def __init__(self, case: CaseResult, checks: list[CheckResult], suite: "_Suite") -> None:
        self.status, self.ranks, self.params = case["status"], case["ranks"], case["params"]
        self.values = _values(case)
        self.checks, self.suite = checks, suite

    @classmethod
    def of_cases(cls, suite: SuiteResult) -> list["Symptoms"]:
        judged: dict[str, list[CheckResult]] = defaultdict(list)
        for check in suite["checks"]:
            if check["cases"]:
                judged[check["cases"][0]].append(check)
        shared = _Suite(suite)
        cases = [cls(case, judged[case["id"]], shared) for case in suite["cases"]]
        for case in cases:
            if case.failed("loss", "gradient") or case.passed("loss"):
                for name, value in case.values.items():
                    shared.values[name, case.failed("loss", "gradient")].add(value)
            if case.ranks == 1 and case.number("accumulation") > 1 and case.failed("loss", "gradient"):
                shared.accumulation_fails_alone = True
        return cases

    def _about(self, *topics: Topic) -> list[CheckResult]:
        return [check for check in self.checks if topic(check) in topics]

    def failed(self, *topics: Topic) -> bool:
        return any(check["verdict"] == "fail" for check in self._about(*topics))

    def passed(self, about: Topic) -> bool:
        return {check["verdict"] for check in self._about(about)} == {"pass"}

    def number(self, name: str) -> int:
        value = self.values.get(name)
        return value if isinstance(value, int) else 0

    def first_bad(self, about: Topic) -> int | None:
        """Counted from 1, however the log counts."""
        steps = [check["first_step"] for check in self._about(about) if check["first_step"] is not None]
        return min(steps) + self.suite.offset if steps else None

    def steps_after_resume(self) -> int | None:
        """Only a curve shows where the log's own count went on, and only the worst few checks keep one."""
        checks = self._about("resume")
        steps = [check["first_step"] for check in checks if check["first_step"] is not None]
        starts = [
            check["curve"]["steps"][0] for check in checks if "curve" in check and check["curve"]["steps"]
        ]
        return min(steps) - min(starts) + 1 if steps and starts else None

    def only_where(self, name: str, holds: Callable[[Scalar], bool]) -> bool:
        """Whether this holds for every case whose training differs, and some case without it passes."""
        failing, passing = self.suite.values[name, True], self.suite.values[name, False]
        return bool(failing) and all(map(holds, failing)) and not all(map(holds, passing))

    def largest_error(self) -> float:
        """Of the suite's failed loss curves, as a share of the largest loss; infinite if unknown."""
        return self.suite.largest_error

    def gradient_is_a_multiple(self) -> bool:
        return self.suite.gradient_is_a_multiple


class _Suite:
    """Only the worst few checks carry a curve, so curves speak for the whole suite."""

    def __init__(self, suite: SuiteResult) -> None:
        self.values: dict[tuple[str, bool], set[Scalar]] = defaultdict(set)  # by name, and whether they fail
        self.accumulation_fails_alone = False  # in one process
        drawn = [line["steps"] for lines in suite.get("lines", {}).values() for line in lines]
        drawn += [check["curve"]["steps"] for check in suite["checks"] if "curve" in check]
        from_zero = any(steps[:1] == [0] for steps in drawn) or any(
            c["first_step"] == 0 for c in suite["checks"]
        )
        self.offset = int(from_zero)
        errors = [
            max(abs(value - reference) for value, reference in pairs) / max(abs(r) for _, r in pairs)
            for pairs in _failed_curves(suite, "loss")
        ]
        self.largest_error = max(errors, default=float("inf"))
        ratios = [
            max(pairs[0]) / min(pairs[0]) for pairs in _failed_curves(suite, "gradient") if min(pairs[0]) > 0
        ]
        self.gradient_is_a_multiple = bool(ratios) and all(
            r > 1.5 and abs(r - round(r)) < 1e-3 * r for r in ratios
        )


def _failed_curves(suite: SuiteResult, about: Topic) -> Iterator[list[tuple[float, float]]]:
    """Pairs of value and reference. A value that is not finite counts as huge."""
    for check in suite["checks"]:
        if check["verdict"] == "fail" and "curve" in check and topic(check) == about:
            points = zip(check["curve"]["values"], check["curve"]["reference"], strict=True)
            pairs = [
                (1e30 if value is None else value, reference) for value, reference in points if reference
            ]
            if pairs:
                yield pairs
