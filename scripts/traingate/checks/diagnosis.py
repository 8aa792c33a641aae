"""The simplest condition on the axes that separates a suite's failures from its passes."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from traingate.records.summary import CaseResult, CheckResult, Params, Scalar, as_text

MOST_COMBINATIONS = 300
FEWEST_REMAINDERS = 3  # different pairs of numbers
Pattern = dict[str, list[Scalar]]


class Sides(NamedTuple):
    bad: list[Params]
    good: list[Params]
    total: int
    noun: str


def diagnose(
    axes: dict[str, list[Scalar]], cases: list[CaseResult], checks: list[CheckResult]
) -> tuple[Pattern | None, str]:
    """The pattern, and the same in words; derived values speak where they are simpler than the axes."""
    sides = _sides(cases, checks, list(axes))
    if not sides.bad or not sides.good:
        return None, ""
    shared = [name for name in sides.bad[0] if all(name in point for point in sides.bad + sides.good)]
    own = [axis for axis in axes if any(axis in point for point in sides.bad)]
    # A value that differs for nearly every failure only lists them, and explains nothing.
    few = max(1, len(sides.bad) // 2)
    derived = [n for n in shared if n not in axes and len({point[n] for point in sides.bad}) <= few]
    by_axes = _separate(sides, own, range(1, len(own) + 1))
    by_any = _separate(sides, own + derived, range(1, len(by_axes) if by_axes else 3)) if derived else None
    pattern = by_axes or by_any
    if pattern:
        pattern = {
            name: [v for v in axes.get(name, values) if v in values] for name, values in pattern.items()
        }
    subject = f"all {sides.total} {sides.noun}s have" if sides.total > 1 else f"the one {sides.noun} has"
    sentences = [f"{subject} {_words(pattern)}"] if pattern else []
    if by_axes and by_any:
        sentences.append(f"more simply, {_words(by_any)}")
    # Where one axis says it all, or several remainders would, a remainder is only a guess.
    remainders = [] if by_axes and len(by_axes) == 1 else list(_remainders(sides, shared))
    if remainder := _only(remainders):
        sentences.append(
            f"in {'them' if sentences else f'all {sides.total} {sides.noun}s'} alone, {remainder}"
        )
    # The summary's pattern keeps to axes, and to derived values that are conditions on them.
    if pattern and not all(name in axes or isinstance(values[0], bool) for name, values in pattern.items()):
        pattern = None
    return pattern, "; ".join(sentences)


def _sides(cases: list[CaseResult], checks: list[CheckResult], axes: list[str]) -> Sides:
    by_id = {case["id"]: case for case in cases}

    def point(params: Params, ids: list[str]) -> Params:
        first, *others = ({"ranks": by_id[case]["ranks"], **by_id[case]["derived"]} for case in ids)
        if len(params) == len(axes):  # The other case is only the reference.
            others = []
        return {
            n: v for n, v in first.items() if n not in axes and all(o.get(n) == v for o in others)
        } | params

    def checked(verdict: str, names: set[str] | None = None) -> list[CheckResult]:
        return [c for c in checks if c["verdict"] == verdict and (names is None or c["name"] in names)]

    broken = [case for case in cases if case["status"] in ("crashed", "timeout")]
    if failed := checked("fail") or ([] if broken else checked("error")):
        failed = [
            c for c in failed if c["verdict"] == "fail" or {by_id[i]["status"] for i in c["cases"]} == {"ok"}
        ]
        bad = [point(check["params"], check["cases"]) for check in failed]
        cells = {tuple(check["params"].items()) for check in failed}
        passed = checked("pass", {check["name"] for check in failed})
        good = [point(c["params"], c["cases"]) for c in passed if tuple(c["params"].items()) not in cells]
        return Sides(_distinct(bad), _distinct(good), len(failed), "failure")
    good = [point(case["params"], [case["id"]]) for case in cases if case["status"] == "ok" and broken]
    return Sides([point(case["params"], [case["id"]]) for case in broken], good, len(broken), "broken case")


def _distinct(points: list[Params]) -> list[Params]:
    return list({tuple(point.items()): point for point in points}.values())


def _separate(sides: Sides, names: list[str], sizes: Iterable[int]) -> Pattern | None:
    values = {name: dict.fromkeys(point[name] for point in sides.bad if name in point) for name in names}

    def fits(point: Params, name: str) -> bool:
        """A check across an axis stands for all of its values."""
        return name not in point or point[name] in values[name]

    # A name with the same values on both sides can never help.
    useful = [name for name in names if not all(fits(point, name) for point in sides.good)]

    def separates(chosen: Iterable[str]) -> bool:
        return not any(all(fits(point, name) for name in chosen) for point in sides.good)

    if not separates(useful):
        return None
    for size in sizes:
        tried = itertools.islice(itertools.combinations(useful, size), MOST_COMBINATIONS)
        if found := [chosen for chosen in tried if separates(chosen)]:
            best = min(found, key=lambda chosen: sum(len(values[name]) for name in chosen))
            return {name: list(values[name]) for name in best}
    return None


def _remainders(sides: Sides, names: list[str]) -> Iterator[str]:
    points = sides.bad + sides.good
    counts = [
        n for n in names if all(type(p[n]) is not bool and isinstance(p[n], int) and p[n] for p in points)
    ]

    for whole, parts in itertools.permutations(sorted(counts, key=lambda name: name == "ranks"), 2):
        bad, good = ({(p[whole], p[parts]) for p in side} for side in (sides.bad, sides.good))
        even = [pair for pair in good if pair[1] != 1 and _remainder(*pair) == 0]
        # Among a suite's many numbers, some pair fits a few failures by chance.
        is_tested = len(bad) >= FEWEST_REMAINDERS and len(even) >= FEWEST_REMAINDERS - 1
        if is_tested and all(_remainder(*pair) for pair in bad) and not any(_remainder(*p) for p in good):
            yield f"{whole} does not divide by {parts}"


def _remainder(whole: Scalar, parts: Scalar) -> int | None:
    a, b = int(whole or 0), int(parts or 1)
    return a % b if a >= b else None


def _only(remainders: list[str]) -> str:
    """`ranks` often repeats an axis under another name."""
    own = [words for words in remainders if not words.endswith(" ranks")] or remainders
    return own[0] if len(own) == 1 else ""


def _words(pattern: Pattern) -> str:
    def either(values: list[Scalar]) -> str:
        *others, last = map(as_text, values)
        return f"{', '.join(others)} or {last}" if others else last

    return " and ".join(f"{name} {either(values)}" for name, values in pattern.items())
