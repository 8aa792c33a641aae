"""Made-up summaries."""

import itertools
import math

from traingate.records.summary import worst

HOSTILE = (
    "<script>alert(1)</script>\"'><img src=x onerror=alert(2)> ]]> [red]$\\x$ `*@all*` \x00\x1b[31m\ud800 é"
)


def case(params=None, status="ok", **fields):
    params = params or {}
    name = "-".join(map(str, params.values())) or "only"
    made = {
        "id": name,
        "params": params,
        "derived": {},
        "status": status,
        "reason": {"ok": "", "crashed": "rank 1 ended with status 3"}.get(status, f"it was {status}"),
        "ranks": 1,
        "commands": [["python", "train.py", *(f"--{axis}={value}" for axis, value in params.items())]],
        "folder": f"cases/{name}",
        "logs": [f"cases/{name}/logs/rank0.log"],
        "log_tail": f"step 1 loss 2.3\nlast words of {name}\n",
        "seconds": 1.5,
        "peak_memory_mb": 80.0,
        "node_count": 1,
        "nodes": ["node1"],
        "earlier": [],
        "programs": {"train.py": "ab" * 32},
        "values": {"loss": 0.25, "wall_seconds": 1.5},
    }
    if status not in ("ok", "skipped"):
        made["rerun"] = f"traingate run io.yaml --only {name}"
    return made | fields


def check(judged, verdict="pass", **fields):
    made = {
        "name": "bounds_loss",
        "kind": "bounds",
        "metric": "loss",
        "params": judged["params"],
        "verdict": verdict,
        "message": "loss is 0.75, above the limit 0.5" if verdict != "pass" else "loss is 0.25, within 0.5",
        "first_step": None,
        "cases": [judged["id"]],
    }
    if verdict in ("fail", "error"):
        made["rerun"] = f"traingate run io.yaml --only {judged['id']}"
    return made | fields


def suite(cases, checks=(), **fields):
    axes = {}
    for one in cases:
        for axis, value in one["params"].items():
            axes.setdefault(axis, {})[repr(value)] = value
    ends = [{"ok": "pass", "skipped": "skip"}.get(one["status"], "error") for one in cases]
    return {
        "name": "io",
        "description": "Both input paths reach the same accuracy",
        "file": "io.yaml",
        "formerly": [],
        "axes": {axis: list(values.values()) for axis, values in axes.items()},
        "settings": {"run": {"timeout": 60}},
        "verdict": worst([*ends, *(one["verdict"] for one in checks)]),
        "reason": "",
        "pattern": None,
        "diagnosis": "",
        "not_covered": [],
        "cases": list(cases),
        "checks": list(checks),
    } | fields


def summary(*suites, **fields):
    verdict = worst(one["verdict"] for one in suites)
    return {
        "build": "b9",
        "verdict": "error" if verdict == "skip" else verdict,
        "reason": "nothing ran" if verdict == "skip" else "",
        "complete": True,
        "site": "local",
        "tier": "quick",
        "started": "2020-03-02T03:00:00+00:00",
        "judged": "2020-03-02T03:20:00+00:00",
        "user": "ci",
        "host": "login1",
        "commit": "b" * 40,
        "ci": None,
        "packages": {"traingate": "1.0.0", "numpy": "2.1.0"},
        "not_archived": "",
        "suites": list(suites),
    } | fields


def history(*sides, **fields):
    names = {"code": "commit", "cluster": "nodes", "suite": "io: run.timeout"}
    changes = [{"what": names[side], "side": side, "before": "a" * 40, "after": "b" * 40} for side in sides]
    return {
        "builds": [("b6", "pass"), ("b7", "pass"), ("b8", "fail")],
        "previous": "fail",
        "onsets": [
            {"suite": "io", "good": "b7", "bad": "b8", "has_commits": "code" in sides, "differences": changes}
        ],
        "trends": [],
        "problems": [],
    } | fields


def matrix(**axes):
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


OLD = {"news": "still failing", "since": "b8", "last_good": "b7"}


def one_check(verdict, status="ok", **fields):
    only = case({"procs": 2}, status)
    return summary(suite([only], [check(only, verdict, **fields)]))


def curve(diverges=20):
    reference = [2.3 * math.exp(-step / 12) + 0.1 for step in range(60)]
    return {
        "steps": list(range(60)),
        "values": [value + 0.006 * max(0, step - diverges) for step, value in enumerate(reference)],
        "reference": reference,
        "allowed": [0.03 * value for value in reference],
    }


def trend(changed=True, **fields):
    values = [10 + 0.3 * math.sin(5 * n) + 2 * (changed and n >= 14) for n in range(20)]
    return {
        "suite": "io",
        "metric": "run_time",
        "params": {"procs": 2},
        "builds": [f"b{n}" for n in range(20)],
        "values": values,
        "changes": [{"index": 14, "before": 10.0, "after": 12.0, "suspect": False}] * changed,
    } | fields


SCOPE = {
    "compared": [
        "updates 1 to 20 of 19 tensors on 4 ranks, with one process",
        "an error of 0.01% would have shown",
    ],
    "left_out": ["no evaluation was reached"],
}


def audited(verdict="fail"):
    """On two stages of two shards. `verdict` is that of the gradients."""
    only = case(
        {"ranks": 4}, commands=[["python", "a.py"], ["python", "b.py"]], command_names=["main", "one"]
    )
    seats = [
        {"rank": n, "row": n // 2, "column": n % 2, "host": "node7", "device": f"cuda:{n}"} for n in range(4)
    ]
    is_wrong = verdict == "fail"
    tensors = [f"model.decoder.layers.{n}.self_attention.query_key_value.weight" for n in range(19)]
    errors = [[0.2 if is_wrong and step > 16 and n % 3 else 1e-6 for step in range(20)] for n in range(19)]
    first = {
        "scope": SCOPE,
        "layout": {
            "rows": ["stage 0", "stage 1"],
            "columns": ["shard 0", "shard 1"],
            "cells": [seat | {"wrong": is_wrong and seat["rank"] == 3} for seat in seats],
        },
        "errors": {
            "tensors": tensors,
            "steps": [*range(1, 21)],
            "error": errors,
            "tolerance": [[1e-4] * 20] * 19,
        },
    }
    second = {"message": "every step agrees"}
    if is_wrong:
        place = {"module": "decoder.layers.1", "file": "model.py", "line": 88}
        first |= {"message": "the gradient of 19 tensors is half that of one process", "tensors": tensors}
        first |= {"phase": "reduction", "first_step": 18, "place": place, "advice": "Look at the exchange."}
        second = {"message": "the step differs", "effect_of": "audit gradients", "advice": "Look at Adam."}
        second |= {"phase": "update", "first_step": 18}
        first["news"] = second["news"] = "new"
    elif verdict == "error":
        first["message"] = second["message"] = "the run as one process was out of memory"
        first["advice"] = "Give it a smaller batch."
    titles = {
        "gradients": "The gradients are those of one process",
        "steps": "The weights take the right step",
    }
    checks = [
        check(only, verdict, name=f"audit {name}", title=title, kind="audit", **fields)
        for (name, title), fields in zip(titles.items(), (first, second), strict=True)
    ]
    return summary(suite([only], checks, name="audit"))


def hostile():
    """Users' text in every place that can hold it."""
    text = HOSTILE
    texts = {"reason": text, "log_tail": text, "commands": [[text]], "earlier": [text], "rerun": text}
    texts |= {"logs": ["javascript:alert(3)"], "folder": "javascript:alert(4)", "nodes": [text]}
    texts |= {"values": {text: 1.0}, "derived": {text: text}, "programs": {text: text}}
    good, bad = case({text: text, "n": 1}, **texts), case({text: text, "n": 2}, "crashed", **texts)
    words = dict.fromkeys(
        ("name", "metric", "message", "hint", "rerun", "since", "last_good", "advice"), text
    )
    grid = {"rows": [text], "steps": [1], "used": [[2.0]]}
    located = {"phase": text, "effects": [text], "grid": grid}
    seats = [{"rank": n, "row": n, "column": n, "host": text, "device": text, "wrong": not n} for n in (0, 1)]
    located |= {"title": text, "scope": {"compared": [text], "left_out": [text]}, "tensors": [text + "."] * 4}
    located |= {"layout": {"rows": [text] * 2, "columns": [text] * 2, "cells": seats}}
    located |= {"place": {"module": text, "file": text, "line": 1}}
    checks = [
        check(good, "fail", **words, warnings=[text], news="still failing", curve=curve(), first_step=25),
        check(good, "fail", **words, **located, trend=trend(builds=[text] * 20)),
        check(good, "skip", **words, known=text),
    ]
    lines = {text: [{"case": good["id"], "steps": [0, 1, 2], "values": [3.0, None, 1.0]}]}
    about = dict.fromkeys(("name", "description", "file", "reason", "diagnosis"), text)
    change = {"what": text, "side": "code", "before": text, "after": text}
    past = history(
        builds=[(text, "pass")],
        onsets=[{"suite": text, "good": text, "bad": text, "has_commits": True, "differences": [change]}],
        trends=[trend(changed, suite=text, metric=text, builds=[text] * 20) for changed in (True, False)],
        problems=[text],
    )
    return summary(
        suite([good, bad], checks, **about, not_covered=[text], lines=lines, settings={text: text}),
        **dict.fromkeys(("build", "site", "tier", "user", "host", "not_archived", "reason"), text),
        ci=dict.fromkeys(("system", "build", "number", "plan", "commit"), text)
        | {"link": "javascript:alert(5)"},
        packages={text: text},
        history=past,
        place={"folder": text, "neighbours": [text]},
    )
