"""Damages a passing build in one way at a time, and judges it again from its files.

One real run of three stages writes every kind of file. Each suite here judges that same run.
"""

import itertools
import json
import os
import random
import shutil
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from building import FALLS, judged, planned, trained
from traingate.checks import expected_table
from traingate.records.files import write_json
from traingate.workflow.summarize import archive

STEPS = {"straight": range(1, 13), "before": range(1, 9), "after": range(9, 13)}
RANKS = {1: [0], 2: [0, 1]}  # by the axis p
RUN = """
matrix: {p: [1, 2]}
run:
  pack: 2
  ranks: "{{ p }}"
  stages:
""" + "".join(
    f"""    {stage}: {{command: [sh, "{{{{ suite_dir }}}}/train.sh", "{{{{ suite_dir }}}}", {stage}]}}\n"""
    for stage in STEPS
)
TRAIN = """
cat "$1/data/$2.log"
for type in csv jsonl epochs npz json; do cp "$1/data/$2.$type" "$2.$RANK.$type"; done
cp "$1/data/$2.log" "$1/results/outside/$WORLD_SIZE.$2.$RANK.log"
"""
# Each with the type of file that it reads.
SOURCES = {
    "format: key_value": "stdout",
    r"name: loss, pattern: 'step=(?P<step>\d+) loss=(?P<value>\S+)'": "stdout",
    "file: '{stage}.{rank}.csv'": "csv",
    "file: '{stage}.{rank}.jsonl'": "jsonl",
    "file: '{stage}.{rank}.epochs'": "epochs",
    "file: '{{ suite_dir }}/results/outside/{{ p }}.{stage}.{rank}.log'": "outside",
}
LOSS, WEIGHTS = "metric: loss, stage: straight", "file: '{stage}.{rank}.npz'"
CHECKS = {
    "bounds": f"kind: bounds, {LOSS}, max: 1",
    "agree": f"kind: agree, {LOSS}, across: p, reduce: each",
    "parity": f"kind: parity, {LOSS}, reference: {{p: 1}}",
    "identical": f"kind: identical, {LOSS}",
    "resume": "kind: resume, metric: loss, straight: straight, before: before, after: after",
    "expected": f"kind: expected, {LOSS}, table: results/curve.csv",
    "history": f"kind: history, {LOSS}, better: lower, min_builds: 3",
    "plugin": "kind: falls, metric: loss",
    "output": "kind: output, stage: straight, contains: done, lacks: nan",
    "files": "kind: files, stage: straight, glob: 'straight.*.json', count: '{{ p }}', json: {steps: 12}",
    "final values": f"kind: agree, {LOSS}, across: p, abs_tol: 9",
    "speed": "kind: bounds, metric: wall_seconds, below: 1000",
    "lacks": "kind: output, lacks: falling back",
    "checkpoint": "kind: files, stage: straight, glob: 'straight.{rank}.npz'",
    "parity of weights": f"kind: parity, {WEIGHTS}, stage: straight, reference: {{p: 1}}",
    "identical weights": f"kind: identical, {WEIGHTS}, stage: straight",
    "resumed weights": f"kind: resume, {WEIGHTS}, straight: straight, after: after",
}
STEPWISE = ("agree", "parity", "identical", "resume", "expected")
EXPECT = "expect: {steps: 12, ranks: '{{ p }}'}"

# Endings that refute a run, whatever the suite reads of its log.
REFUTING = [
    'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\nValueError: no rows\n',
    "train.sh: line 3:  4711 Segmentation fault      (core dumped) python train.py\n",
    "Killed\n",
    "WARNING: NaN loss detected, skipping batch\n",
    "step=13/100 loss=0.38 lr=0.1\nstep=14/100 loss=0.35 lr=0.1\n",
    "step=13 loss=tensor(nan) lr=0.1\n",
    "step=13 loss=nan lr=0.1\n",
]
# Edits of the suite, each with the checks that it applies to; None stands for all.
MISTAKES = [
    ("unjudged", "p: [1, 2]", "p: [1, 2, 100000]", None),
    ("unjudged", "checks: [", "checks: [{kind: output, lacks: x, where: '{{ p > 2 }}'}, ", None),
    ("tolerance", "checks: [{", "checks: [{rel_tol: 5, ", ("parity", "identical", "resume", "expected")),
    ("tolerance", "checks: [{", "checks: [{better: higher, abs_tol: 5, ", ("parity", "expected")),
    ("tolerance", "better: lower", "better: higher, rel_tol: 5", ("history",)),
    ("lost history", "better: lower", "better: lower, reduce: median", ("history",)),
    ("lost history", "min_builds: 3", "min_builds: 30", ("history",)),
]


def loss(step):
    return round(5 / step, 4)


def write_data(folder):
    for name in ("data", "results/outside"):
        (folder / name).mkdir(parents=True)
    (folder / "train.sh").write_text(TRAIN)
    (folder / "results/curve.csv").write_text(
        "step,loss\n" + "".join(f"{step},{loss(step)}\n" for step in STEPS["straight"])
    )
    for stage, steps in STEPS.items():
        texts = {
            "log": [*(f"step={s} loss={loss(s)} lr=0.1" for s in steps), "done"],
            "csv": ["step,loss,lr", *(f"{s},{loss(s)},0.1" for s in steps)],
            "jsonl": [json.dumps({"step": s, "loss": loss(s), "lr": 0.1}) for s in steps],
            "epochs": [f"epoch={(s - 1) // 4} step={(s - 1) % 4 + 1} loss={loss(s)} lr=0.1" for s in steps],
            "json": [json.dumps({"steps": steps[-1]})],
        }
        for suffix, lines in texts.items():
            (folder / f"data/{stage}.{suffix}").write_text("\n".join(lines) + "\n")
        np.savez(folder / f"data/{stage}.npz", kernel=np.arange(4.0) * steps[-1], bias=np.ones(4))


@dataclass
class Trial:
    """One damage, and whether the suite depends on what it hits."""

    kind: str
    words: str
    path: Path
    change: object  # new bytes, or a function of the path
    matters: bool = True


class Builds:
    def __init__(self, folder):
        self.folder, self.plans = folder, {}
        write_data(folder)
        earlier = RUN + f"checks: [{{{CHECKS['history']}}}]"
        for build in ("a1", "a2", "a3", "a4"):
            plan = trained(planned(folder, earlier, build=build))
            write_json(Path(plan["folder"], "summary.json"), archive(plan, [judged(plan)]))
        # The run must record what lies in the outside files' place before it starts.
        sources = ", ".join(f"{{{source}}}" for source in SOURCES)
        shutil.rmtree(folder / "results/outside")
        (folder / "results/outside").mkdir()
        trained(planned(folder, RUN + f"metrics: [{sources}]", build="b"))

    def plan(self, check, source, expect, edit=("", "")):
        if (key := (check, source, expect, edit)) not in self.plans:
            metrics = f"{source}, {EXPECT}" if expect else source
            text = RUN + f"metrics: [{{{metrics}}}]\nchecks: [{{{CHECKS[check]}}}]"
            plan = self.plans[key] = planned(self.folder, text.replace(*edit), build="b", plugins=[FALLS])
            suite = self.judge(plan)
            assert any(edit) or suite["verdict"] == "pass", (key, suite["cases"], suite["checks"])
        return self.plans[key]

    def judge(self, plan):
        shutil.rmtree(Path(plan["folder"], "suites"), ignore_errors=True)
        expected_table._table.cache_clear()
        return judged(plan)

    def run(self, count, seed=0):
        """How many damages of each kind mattered, and those after which the build still passed."""
        dice, counts, passed = random.Random(seed), Counter(), []
        ways = list(itertools.product(SOURCES, (True, False)))
        each = min(count // 100 + 1, len(ways))  # Planning a suite costs more than judging it.
        suites = [(check, *way) for check in CHECKS for way in dice.sample(ways, each)]
        while counts.total() < count:
            check, source, expect = dice.choice(suites)
            plan = self.plan(check, source, expect)
            trial = Target(dice, self.folder, plan, check, source, expect).trial()
            if mistake := dice.random() < 0.08 and dice.choice(
                [m for m in MISTAKES if check in (m[3] or CHECKS)]
            ):
                trial = Trial(mistake[0], mistake[2], None, None)
                plan = self.plan(check, source, expect, mistake[1:3])
            if not trial.matters:
                continue
            counts[trial.kind] += 1
            with damaged(trial.path, trial.change) if trial.path else nullcontext():
                if self.judge(plan)["verdict"] in ("pass", "skip"):
                    passed.append(
                        f"{check}; {source}; expect={expect}: {trial.kind}, {trial.words}, {trial.path}"
                    )
        return counts, passed


@contextmanager
def damaged(path, change):
    """The file keeps its time, unless the damage is to that. A folder is moved away."""
    if path.is_dir():
        moved = path.rename(path.with_name("moved"))
        yield
        moved.rename(path)
        return
    content, status = path.read_bytes(), path.stat()
    times = status.st_atime_ns, status.st_mtime_ns
    if isinstance(change, bytes):
        path.write_bytes(change)
        os.utime(path, ns=times)
    else:
        change(path)
    try:
        yield
    finally:
        path.rmdir() if path.is_dir() else path.unlink(missing_ok=True)
        path.write_bytes(content)
        os.utime(path, ns=times)


def as_folder(path):
    path.unlink()
    path.mkdir()


def as_broken_link(path):
    path.unlink()
    path.symlink_to("gone")


class Target:
    """Picks a case, stage, rank and file, and knows without asking the gate what the suite depends on."""

    def __init__(self, dice, folder, plan, check, source, expect):
        self.dice, self.folder, self.check, self.expect = dice, folder, check, expect
        self.type = SOURCES[source]
        self.p = dice.choice(list(RANKS))
        self.rank, self.stage = dice.choice(RANKS[self.p]), dice.choice(list(STEPS))
        self.case = Path(plan["suites"][0]["cases"][self.p - 1]["job"]["folder"])
        stages = {"resume": STEPS, "resumed weights": ["straight", "after"], "plugin": ["after"]}
        self.is_judged = self.stage in stages.get(check, ["straight"])
        self.is_judged &= self.p > 1 or not check.startswith("identical")

    def trial(self):
        own = {"expected": self.table, "history": self.archive, "output": self.output, "files": self.json}
        own |= {"lacks": self.unwanted_line, "checkpoint": self.checkpoint}
        special = self.weights if "weights" in self.check else own.get(self.check, self.metrics)
        return self.dice.choices([self.metrics, special, self.record, self.refuted], [6, 3, 1, 1])[0]()

    def file(self, type):
        if type == "outside":
            return self.folder / f"results/outside/{self.p}.{self.stage}.{self.rank}.log"
        if type != "stdout":
            return self.case / f"work/{self.stage}.{self.rank}.{type}"
        stages = json.loads((self.case / "record.json").read_text())["stages"]
        logs = next(stage["logs"] for stage in stages if stage["name"] == self.stage)
        return self.case / next(log["path"] for log in logs if log["rank"] == self.rank)

    def unreadable(self, path):
        change = self.dice.choice([Path.unlink, as_folder, as_broken_link])
        return Trial("unreadable", change.__name__, path, change)

    def record(self):
        path = self.case / "record.json"
        record = json.loads(text := path.read_bytes())
        changes = [("killed", {"status": status}) for status in ("running", "crashed", "timeout", "lost")]
        kind, change = self.dice.choice([*changes, ("stale", {"fingerprint": "older"})])
        return self.dice.choice(
            [Trial(kind, str(change), path, json.dumps(record | change).encode())] * 4
            + [Trial("cut", "", path, text[: self.dice.randrange(len(text) - 2)]), self.unreadable(path)]
        )

    def refuted(self):
        path, ending = self.file("stdout"), self.dice.choice(REFUTING)
        # An `expect` that is met declares the real length, and a resume check judges that of its parts.
        is_declared = self.expect or (self.check.startswith("resume") and self.stage != "straight")
        matters = "/100" not in ending or not is_declared
        return Trial("refuted", repr(ending), path, path.read_bytes() + ending.encode(), matters)

    def unwanted_line(self):
        path, line = self.file("stdout"), self.dice.choice([b"falling back\n", b"falling back\r"])
        return Trial("unwanted line", repr(line), path, line + path.read_bytes())

    def checkpoint(self):
        trial = self.dice.choice(
            [Trial("empty", "", self.file("npz"), b""), self.unreadable(self.file("npz"))]
        )
        trial.matters &= self.is_judged
        return trial

    def metrics(self):
        dice, path, steps = self.dice, self.file(self.type), list(STEPS[self.stage])
        lines = path.read_text().splitlines(keepends=True)
        head = int(self.type == "csv")
        at, other = dice.sample(range(len(steps)), 2)

        def with_values(values):
            return [
                line.replace(str(loss(steps[i - head])), values[i - head]) if i - head in values else line
                for i, line in enumerate(lines)
            ]

        def trial(kind, new, matters):
            return Trial(kind, repr("".join(new)), path, "".join(new).encode(), matters)

        def is_compared(index):
            if self.check == "resume":
                return self.stage == "after" or (self.stage == "straight" and steps[index] in STEPS["after"])
            return self.is_judged and self.check in STEPWISE

        def is_counted(index):
            """Only `expect` can miss a step that nothing is compared with. Two ranks must give the same."""
            ends = {"resume": "before", "final values": "straight"}
            stops = ends.get(self.check) == self.stage and index == len(steps) - 1
            return self.expect or is_compared(index) or stops

        # A stage in which no rank prints a value looks like one that does not train.
        # Any rank may be silent, unless its values are compared with another's.
        silence_shows = self.expect and (self.p > 1 or self.stage != "straight")
        silence_shows |= is_compared(-1) and (self.check in ("identical", "resume") or self.p == 1)
        silence_shows |= self.type != "stdout"
        word = dice.choice(["nan", "NaN", "inf", "-inf", "-nan", "    nan"])
        if self.type == "jsonl":
            word = dice.choice(["NaN", "Infinity", "-Infinity"])
        line = head + at
        match dice.choice(["cut", "drop", "repeat", "reorder", "nan", "stale", "unreadable"]):
            case "cut":
                part = lines[line][: dice.randrange(len(lines[line]))] if 0 < at < len(steps) - 1 else ""
                kept = [*lines[:line], dice.choice([part, ""])]
                return trial("cut", kept, is_counted(len(steps) - 1) if at else silence_shows)
            case "drop":
                return trial("drop", lines[:line] + lines[line + 1 :], is_counted(at))
            case "repeat" if dice.random() < 0.5:
                return trial(
                    "repeat", [*lines[:line], lines[head + other], *lines[line + 1 :]], is_counted(at)
                )
            case "repeat":
                again = with_values({at: "0.777"})[line]
                return trial("repeat", [*lines[:line], again, *lines[line:]], is_compared(at))
            case "reorder":
                swapped = with_values({at: str(loss(steps[other])), other: str(loss(steps[at]))})
                return trial("reorder", swapped, is_compared(at) or is_compared(other))
            case "nan":
                return trial("nan", with_values({at: word}), True)
            case "stale":
                return self.stale(path, self.type != "stdout")
        return self.unreadable(path)

    def stale(self, path, matters):
        """Left by an earlier run or copied from one, or else rewritten by a later stage."""
        if (self.type == "outside" and path.suffix == ".log") or self.dice.random() < 0.5:
            return Trial("stale", "an hour old", path, shifted(-3600), matters)
        return Trial("stale", "written later", path, shifted(1), matters and self.stage != "after")

    def weights(self):
        path = self.file("npz")
        content, tensors = path.read_bytes(), dict(np.load(path))
        kernel = tensors["kernel"]
        changed = {
            "nan": tensors | {"kernel": np.where(kernel == self.dice.choice(kernel), np.nan, kernel)},
            "drop": {"kernel": kernel},
            "reorder": tensors | {"kernel": kernel[::-1]},
            "repeat": tensors | {"bias": kernel},
        }
        trials = [Trial(kind, "", path, saving(own)) for kind, own in changed.items()]
        trials += [Trial("cut", "", path, content[: self.dice.randrange(len(content) - 30)])]
        trial = self.dice.choice([*trials, self.unreadable(path), self.stale(path, True)])
        trial.matters &= self.is_judged
        return trial

    def json(self):
        path = self.file("json")
        cut = Trial("cut", "", path, path.read_bytes()[: self.dice.randrange(12)])
        nan = Trial("nan", "", path, b'{"steps": NaN}')
        trial = self.dice.choice([cut, nan, self.unreadable(path), self.stale(path, True)])
        trial.matters &= self.is_judged
        return trial

    def output(self):
        path = self.file("stdout")
        text = path.read_bytes()
        cut = Trial("cut", "", path, text[: self.dice.randrange(len(text) - 2)], self.p == 1)
        trial = self.dice.choice([cut, Trial("nan", "", path, text + b"nan\n"), self.unreadable(path)])
        trial.matters &= self.is_judged
        return trial

    def table(self):
        path = self.folder / "results/curve.csv"
        lines, at = path.read_text().splitlines(keepends=True), self.dice.randrange(1, 13)
        changed = [
            ("cut", lines[:at]),
            ("drop", lines[:at] + lines[at + 1 :]),
            ("drop", [*lines[:at], f"{at},\n", *lines[at + 1 :]]),
            ("nan", [*lines[:at], f"{at},nan\n", *lines[at + 1 :]]),
            ("repeat", [*lines, f"{at},0.777\n"]),
            ("stray column", [f"p,gpus,{lines[0]}", *(f",8,{line}" for line in lines[1:])]),
        ]
        trials = [Trial(kind, repr("".join(new)), path, "".join(new).encode()) for kind, new in changed]
        return self.dice.choice([*trials, self.unreadable(path)])

    def archive(self):
        path = self.dice.choice(sorted(self.folder.glob("archive/builds/*/*/*.json")))
        content = path.read_bytes()
        cut = Trial("cut", "", path, content[: self.dice.randrange(len(content) - 2)])
        lost = Trial("lost history", "moved", self.dice.choice(path.parents[:4]), None)
        return self.dice.choice([cut, lost, Trial("unreadable", "a folder", path, as_folder)])


def shifted(seconds):
    def shift(path):
        moved = path.stat().st_mtime + seconds
        os.utime(path, (moved, moved))

    return shift


def saving(tensors):
    def save(path):
        status = path.stat()
        np.savez(path, **tensors)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    return save
