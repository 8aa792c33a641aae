"""What differs between two builds, apart from their results."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from traingate.archive.matching import cell, one_sided
from traingate.archive.reading import same_suite
from traingate.records.summary import Difference, SuiteResult, Summary

ABSENT = "(none)"
_OF_THE_CLUSTER = ("site", "nodes", "GPU", "driver")
_FRAMEWORKS = ("package torch", "package tensorflow", "package jax")


def differences(before: Summary, after: Summary) -> list[Difference]:
    pairs = [
        (earlier, suite)
        for suite in after["suites"]
        if (earlier := same_suite(before, [suite["name"], *suite["formerly"]]))
    ]
    old, new = [earlier for earlier, _ in pairs], [suite for _, suite in pairs]
    found = [
        Difference(what=what, side="code", before=a, after=b)
        for what, a, b in _changed({"commit": before["commit"]}, {"commit": after["commit"]})
    ]
    found += [
        Difference(what=f"executable {name}", side="code", before=a, after=b)
        for name, a, b in _changed_programs(_programs(old), _programs(new))
    ]
    changes = list(_changed(*_environments(before, after, pairs)))
    changes.sort(key=lambda change: (change[0].startswith("package "), change[0] not in _FRAMEWORKS))
    for side in ("software", "cluster"):
        found += [
            Difference(what=what, side=side, before=a, after=b)
            for what, a, b in changes
            if (what in _OF_THE_CLUSTER) == (side == "cluster")
        ]
    found += [
        Difference(what=f"{suite['name']}: {key}", side="suite", before=a, after=b)
        for earlier, suite in pairs
        for key, a, b in _changed(dict(_flat(earlier["settings"])), dict(_flat(suite["settings"])))
    ]
    return found


def _changed(before: dict[str, str | None], after: dict[str, str | None]) -> Iterator[tuple[str, str, str]]:
    for key in {**after, **before}:
        if before.get(key) != after.get(key):
            yield key, before.get(key) or ABSENT, after.get(key) or ABSENT


def _programs(suites: list[SuiteResult]) -> dict[str, str]:
    return {path: digest for s in suites for case in s["cases"] for path, digest in case["programs"].items()}


def _changed_programs(before: dict[str, str], after: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    """A program that is not at its old path is known by its name, as checkouts move between CI agents."""
    moved = {PurePath(path).name: digest for path, digest in before.items() if path not in after}
    names = [PurePath(path).name for path in after]
    for name, (path, digest) in zip(names, after.items(), strict=True):
        earlier = before.get(path) or (digest if digest in before.values() else moved.get(name))
        if earlier and earlier != digest:
            yield name if names.count(name) == 1 else path, str(earlier)[:12], str(digest)[:12]


def _environments(
    before: Summary, after: Summary, pairs: list[tuple[SuiteResult, SuiteResult]]
) -> tuple[dict[str, str | None], dict[str, str | None]]:
    """Software counts only for the cases that have a record of it in both builds."""
    sides: tuple[defaultdict[str, set[str]], ...] = defaultdict(set), defaultdict(set)
    for pair in pairs:
        implied = one_sided(pair[0]["axes"], pair[1]["axes"])
        places = [
            {cell(c["params"]) - implied: c["software"] for c in s["cases"] if "software" in c} for s in pair
        ]
        for side, suite, own in zip(sides, pair, places, strict=True):
            side["nodes"].update(str(node) for case in suite["cases"] for node in case["nodes"])
            used = {own[key] for key in places[0].keys() & places[1].keys()}
            for versions in (one for index, one in enumerate(suite.get("software", [])) if index in used):
                for name, version in versions.items():
                    side[name].add(version)
    trainers = {name for side in sides for name in side}
    for side, build in zip(sides, (before, after), strict=True):
        side["site"].add(build["site"])
        for name in sorted(before["packages"].keys() & after["packages"].keys()):
            if f"package {name}" not in trainers:
                side[f"package {name}" + " of traingate" * ("Python" in trainers)].add(
                    build["packages"][name]
                )
    old, new = ({name: ", ".join(sorted(values)) for name, values in side.items()} for side in sides)
    return {**old}, {**new}


def _flat(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(inner, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for index, item in enumerate(value):
            yield from _flat(item, f"{key}[{index}]")
    elif value is not None and value != []:
        yield key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
