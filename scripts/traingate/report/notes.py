"""What a verdict and its incidents leave unsaid: gaps, warnings, recoveries and shifts."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from traingate.records.summary import SuiteResult, Summary, describe
from traingate.report.findings import retries, warnings_of
from traingate.report.words import BuildName, Phrase, clip, counted, movement, some

_RECENT_BUILDS = 10
_MOST_GAPS, _MOST_OF_A_KIND = 8, 2


class Note(NamedTuple):
    kind: str
    text: Phrase


def notes_of(summary: Summary) -> list[Note]:
    suites = summary["suites"]
    retried = [f"{s['name']}: {end}" for s in suites for case in s["cases"] for end in retries(case)]
    replaced = sum("ok" in case["earlier"] for suite in suites for case in suite["cases"])
    resumed = [f"trained {counted(replaced, 'case')} again that had already finished"]
    unarchived = [summary["not_archived"]] if summary["not_archived"] and summary["complete"] else []
    return [
        *_some("earlier attempt failed", failed_attempts(summary)),
        *_some("not covered", _by_text(suites, list(map(gaps_of, suites))), _MOST_GAPS),
        *_some("waiting", _waiting(suites), _MOST_GAPS),
        *_some("warning", [warning for suite in suites for warning in _warnings(suite)]),
        *_some("history unread", summary["history"]["problems"] if "history" in summary else []),
        *_recoveries(summary),
        *list(_shifts(summary))[:_MOST_OF_A_KIND],
        *_some("retried", [text for text in retried if ": lost" in text]),
        *_some("resumed", resumed if replaced else []),
        *_some("not archived", unarchived),
        *_some("not exported", summary.get("not_exported", [])),
    ]


def failed_attempts(summary: Summary) -> list[str]:
    """What went wrong in cases that were then trained again, unless it was the cluster's fault."""
    return [
        f"{' '.join(filter(None, (suite['name'], describe(case['params']))))}: {end.removeprefix('failed: ')}"
        for suite in summary["suites"]
        for case in suite["cases"]
        for end in retries(case)
        if not end.startswith("lost")
    ]


def gaps_of(suite: SuiteResult) -> list[str]:
    """Less those that a scope states."""
    told = {text for check in suite["checks"] if "scope" in check for text in check["scope"]["left_out"]}
    return [gap for gap in suite["not_covered"] if gap not in told]


def _some(kind: str, texts: list[str], limit: int = _MOST_OF_A_KIND) -> list[Note]:
    shown = [clip(text, 500) for text in texts[:limit]]
    if rest := len(texts[limit:]):
        shown[-1] += f" (and {rest:,} more)"
    return [Note(kind, (text,)) for text in shown]


def _by_text(suites: list[SuiteResult], texts: list[list[str]]) -> list[str]:
    """The suites of a battery share their gaps."""
    holders: dict[str, list[str]] = {}
    for suite, own in zip(suites, texts, strict=True):
        for text in dict.fromkeys(own):
            holders.setdefault(text, []).append(suite["name"])
    return [f"{some(names)}: {text}" if len(suites) > 1 else text for text, names in holders.items()]


def _waiting(suites: list[SuiteResult]) -> list[str]:
    waiting = ((s, c) for s in suites for c in s["checks"] if c["verdict"] == "skip" and "first" in c)
    return [
        f"{name}: {text}"
        for name, text in {f"{s['name']}/{c['name']}": c["message"] for s, c in waiting}.items()
    ]


def _warnings(suite: SuiteResult) -> list[str]:
    name = suite["name"]
    found = [f"{name}/{check['name']}: {text}" for check in suite["checks"] for text in warnings_of(check)]
    found += [f"{name}: {text}" for case in suite["cases"] for text in case.get("warnings", ())]
    return list(dict.fromkeys(found))


def _recoveries(summary: Summary) -> Iterator[Note]:
    names: dict[str, Counter[tuple[str, str]]] = {
        kind: Counter() for kind in ("fixed", "flaky", "now passes")
    }
    for suite in summary["suites"]:
        for case in suite["cases"]:
            if case["status"] == "ok" and case.get("news") in names:
                names[case["news"]][suite["name"], "case"] += 1
        for check in suite["checks"]:
            kind = "now passes" if check.get("known") else check.get("news", "")
            if check["verdict"] == "pass" and kind in names:
                names[kind][f"{suite['name']}/{check['name']}", "check"] += 1
    remarks = {"flaky": ", though it passed this time", "now passes": ", though listed in known_failures"}
    for kind, counts in names.items():
        if listed := [f"{name} ({counted(count, noun)})" for (name, noun), count in counts.items()]:
            yield Note(kind, (some(listed) + remarks.get(kind, ""),))


def _shifts(summary: Summary) -> Iterator[Note]:
    """Only sure and recent ones are news, and none in a metric that fails: its incident says more."""
    told = {
        (s["name"], c["metric"]) for s in summary["suites"] for c in s["checks"] if c["verdict"] == "fail"
    }
    for trend in summary["history"]["trends"] if "history" in summary else []:
        for change in trend["changes"][-1:]:
            is_recent = change["index"] >= len(trend["builds"]) - _RECENT_BUILDS
            if is_recent and not change["suspect"] and (trend["suite"], trend["metric"]) not in told:
                told.add((trend["suite"], trend["metric"]))
                words = (
                    f"{trend['suite']}/{trend['metric']} {movement(change['before'], change['after'])} in "
                )
                yield Note("shifted", (words, BuildName(trend["builds"][change["index"]])))
