"""A kind of one's own, and what no kind can do."""

import json
from pathlib import Path

import pytest

from building import FALLS, judged, planned, trained
from traingate.errors import UserError

PLUGIN = """
from traingate import Check
from traingate.checks.check import Traits
from traingate.checks.outcome import Outcome


class Careless(Check):
    kind = "careless"
    how: str

    def judge(self, case):
        if self.how == "raise":
            return 1 / 0
        if self.how == "exit":
            raise SystemExit(0)
        if self.how == "swap":
            return self.result(str(case.series("x")), False)
        if self.how == "write":
            case.series("x")[0].values[0] = 0
        if self.how == "files":
            case.files("absent*")
        elif self.how != "blind":
            case.series(self.how if self.how in ("absent", "wild") else "x")
        return {"none": None, "empty": [], "true": True}.get(self.how, self.result(True, "fine"))


class Staged(Check):
    kind = "staged"
    stage: str

    def judge(self, case):
        (path,) = case.files("{stage}.txt", self.stage)
        yield self.result(path.name == "b.txt", path.name)
        yield self.result(list(case.output(self.stage)) == ["b"], "printed")


class Ordered(Check):
    kind = "ordered"
    across: str

    def groups(self, cases):
        return cases.across(self.across) if self.across != "boom" else [][0]

    def judge(self, *cases):
        ends = [case.series("x")[0].values[-1] for case in cases]
        return self.result(ends == sorted(ends), f"{len(ends)} cases")


class Finder(Check):
    kind = "finder"
    traits = Traits(several=True)

    def judge(self, case):
        case.folder()
        yield Outcome("fail", "cause", name="first", details={"phase": "reduction"}, not_covered=["norms"])
        yield Outcome("pass", "rest")

    def explain(self, case):
        yield Outcome("pass", "all is well")
        if case.params["x"] == "told":
            yield Outcome("fail", f"it {case.status}")
"""
RUN = "run: {pack: 9, command: [sh, -c, 'echo x=3; echo x=$0 wild=nan; [ $0 -gt 0 ]', '{{ x }}']}\n"


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    (file := tmp_path_factory.mktemp("plugins") / "mine.py").write_text(PLUGIN)
    return [FALLS, str(file)]


def verdicts(suite):
    return " ".join(result["verdict"] for result in suite["checks"])


def test_the_example_is_short_and_judges(run, plugins):
    assert len(Path(FALLS).read_text().splitlines()) < 30
    checks = "matrix: {x: [1, 2, 0]}\nchecks: [{kind: falls, metric: x, by: '{{ x * 0.6 }}'}]"
    suite = run(RUN + checks, plugins=plugins)
    assert verdicts(suite) == "pass fail error"
    assert suite["checks"][1]["message"] == "x fell by 1; it should fall by more than 1.2"
    json.dumps(suite, allow_nan=False)


def test_no_kind_passes_on_nothing(run, plugins):
    ways = [
        "raise",
        "exit",
        "swap",
        "write",
        "files",
        "absent",
        "wild",
        "blind",
        "none",
        "empty",
        "true",
        "well",
    ]
    checks = ", ".join(f"{{kind: careless, how: '{how}'}}" for how in ways)
    suite = run(RUN + f"matrix: {{x: [1]}}\nchecks: [{checks}]", plugins=plugins)
    assert verdicts(suite) == "error " * 11 + "pass"
    assert suite["checks"][0]["message"] == f"{plugins[1]}:13: ZeroDivisionError: division by zero"


def test_no_kind_passes_on_unsound_evidence(run, plugins):
    rest = "matrix: {x: [1]}\nchecks: [{kind: careless, how: well}]\nmetrics: "
    for metrics in ("[{expect: {steps: 3}}]", "[{}, {name: wild}]", "[{}, {file: absent.csv}]"):
        assert run(RUN + rest + metrics, plugins=plugins)["checks"][0]["verdict"] == "error"


def test_a_kind_reads_the_files_and_output_of_its_stage(run, plugins):
    stages = ", ".join(f"{name}: {{command: [sh, -c, 'echo {name} | tee {name}.txt']}}" for name in "ab")
    checks = "checks: [{kind: staged, stage: a}, {kind: staged, stage: b}]"
    suite = run(f"run: {{stages: {{{stages}}}}}\n{checks}", plugins=plugins)
    assert verdicts(suite) == "fail pass"
    assert suite["checks"][0]["message"] == "a.txt (2 of 2 comparisons did not pass)"


def test_a_kind_chooses_its_cases(run, plugins):
    for values, verdict in {"[1, 2, 3]": "pass", "[2, 1]": "fail", "[0, 1]": "error"}.items():
        suite = run(RUN + f"matrix: {{x: {values}}}\nchecks: [{{kind: ordered, across: x}}]", plugins=plugins)
        assert verdicts(suite) == verdict


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("{kind: fals, metric: x}", "unknown kind 'fals'; did you mean 'falls'"),
        ("{kind: falls, metric: x, bye: 1}", "s.yaml:3: checks.*bye: unknown key; did you mean 'by'"),
        ("{kind: falls, metric: x, by: much}", "by: should be a valid number"),
        ("{kind: falls}", "the key 'metric' is missing"),
        ("{kind: ordered, across: boom}", r"mine.py:\d+: IndexError"),
        ("{kind: expect}", "unknown kind"),
        ("{kind: output}", "could never fail"),
        ("{kind: output, lacks: '('}", "not a regular expression"),
        ("{kind: output, contains: 'x*'}", "even in an empty line"),
    ],
)
def test_mistakes_are_refused_when_planning(tmp_path, plugins, check, words):
    with pytest.raises(UserError, match=words):
        planned(tmp_path, RUN + f"matrix: {{x: [1]}}\nchecks: [{check}]", plugins=plugins)


def test_several_findings_and_the_explanation_of_a_crash(run, plugins):
    suite = run(RUN + "matrix: {x: [1, told, silent]}\nchecks: [{kind: finder}]", plugins=plugins)
    assert verdicts(suite) == "fail pass fail error"
    cause, _, crash, _ = suite["checks"]
    assert (cause["name"], cause["phase"], suite["not_covered"]) == ("first", "reduction", ["norms"])
    assert crash["message"].startswith("it crashed; the case did not finish (crashed)")


def test_a_plan_of_the_first_release_is_judged(tmp_path):
    plan = trained(planned(tmp_path, RUN + "matrix: {x: [2]}"))
    suite = plan["suites"][0]
    common = {"params": {"x": 2}, "cases": [suite["cases"][0]["id"]], "skip": ""}
    options = {"name": None, "where": None, "stage": None, "warmup": 0, "kind": "bounds", "metric": "x"}
    options |= {"reduce": "last", "min": None, "max": 1.0, "above": None, "below": None}
    suite["checks"] = [
        common | {"name": "bounds_x", "kind": "bounds", "options": options},
        common
        | {"name": "expect", "kind": "expect", "options": {"metric": None, "stage": None, "source": 0}},
    ]
    assert verdicts(judged(plan)) == "fail pass"
    suite["known_failures"] = [{"check": "bounds_x", "where": {}, "reason": "r", "expires": "2999-01-01"}]
    assert verdicts(judged(plan)) == "skip pass"
