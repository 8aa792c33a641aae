import html
import re
import shlex
import subprocess

import pytest

from history.builds import build, suite
from traingate.commands.bisect.target import cheapest_failure, outcome
from traingate.errors import UserError

SUITE = """
matrix: {mode: [reference, fast]}
run:
  pack: 3
  command: [sh, "{{ suite_dir }}/built.sh", "{{ mode }}"]
metrics: [{name: loss, pattern: 'loss (?P<value>\\S+)'}]
checks: [{kind: parity, metric: loss, reference: {mode: reference}}]
"""
HEALTHY = "echo loss 1\n"
FAULTY = "case $1 in reference) echo loss 1;; *) echo loss 2;; esac\n"
MAKE = "test ! -e broken && cp train.sh built.sh"


class Project:
    def __init__(self, traingate):
        self.traingate, self.folder = traingate, traingate.folder
        self.git("init", "-q")
        traingate.write(".gitignore", "built.sh\nresults\narchive\n.snakemake\n")

    def git(self, *arguments):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *who, *arguments], cwd=self.folder, text=True).strip()

    def commit(self, files):
        for name, text in files.items():
            (self.folder / name).unlink() if text is None else self.traingate.write(name, text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", f"Change {' '.join(files)}")
        return self.git("rev-parse", "HEAD")

    def run(self, name):
        subprocess.run(MAKE, shell=True, cwd=self.folder, check=True)
        self.traingate("run", "s.yaml", "--build", name)
        return [
            (c["verdict"], c.get("news"), c.get("since"))
            for c in self.traingate.summary()["suites"][0]["checks"]
        ]

    def state(self):
        archived = sorted((self.folder / "archive").rglob("*"))
        asked = (["status", "--porcelain"], ["worktree", "list"], ["for-each-ref"], ["rev-parse", "HEAD"])
        return [self.git(*words) for words in asked], archived, (self.folder / "results/latest").resolve()


def test_each_command_on_the_page_works_as_it_stands(traingate):
    """With unusual folders, an override and a trainer's flag, each of which the fault needs."""
    project = Project(traingate)
    suite = """
        matrix: {mode: [a, b]}
        run: {pack: 2, command: [sh, "{{ suite_dir }}/train.sh", "{{ mode }}"]}
        checks: [{kind: bounds, metric: loss, below: 5}]
        """
    flags = ["--results", "my results", "--archive-dir", "my archive", "--set", "run.env.X=1 2", "--", "it's"]
    project.commit({"s.yaml": suite, "train.sh": "echo step=1 loss=1"})
    assert traingate("run", "s.yaml", *flags).returncode == 0
    fault = """[ "$1 $2 $X" = "b it's 1 2" ] && echo step=1 loss=9 || echo step=1 loss=1"""
    culprit = project.commit({"train.sh": fault})
    project.commit({"notes": ""})
    assert traingate("run", "s.yaml", *flags).returncode == 1
    page = (project.folder / "my results/latest/report.html").read_text()
    offered = {
        purpose: shlex.split(html.unescape(re.sub("<[^>]*>", "", command)))[1:]
        for purpose, command in re.findall(r'<dt>([^<]*)<dd><div class="command">(.*?)</div>', page)
    }
    assert traingate(*offered["Find the commit"]).stdout.startswith(f"The first bad commit is {culprit}")
    for purpose in ("Reproduce it", "Train again only what did not pass"):
        done = traingate(*offered[purpose])
        assert done.returncode == 1 and ": 1 to train" in done.stdout and "mode=b: loss" in done.stdout, (
            purpose
        )


def test_the_command_that_the_report_offers_finds_the_bad_commit(traingate):
    project = Project(traingate)
    project.commit({"s.yaml": SUITE, "train.sh": HEALTHY})
    assert project.run("one") == [("pass", None, None)]
    project.commit({"broken": ""})
    project.commit({"broken": ""})
    project.commit({"broken": None})
    culprit = project.commit({"train.sh": FAULTY})
    project.commit({"notes": ""})
    assert project.run("two") == [("fail", "new", "two")]
    offered = re.search(
        "^traingate (bisect .*)", (project.folder / "results/two/summary.md").read_text(), re.M
    )

    traingate.write("notes", "work in progress")
    before = project.state()
    found = traingate(*offered[1].split(), "--build-command", MAKE)
    assert found.stdout.startswith(f"The first bad commit is {culprit}\n"), found.stderr
    assert found.returncode == 0
    assert "Following s: parity_loss [mode=fast]" in found.stderr
    assert "it does not build" in found.stderr
    assert project.state() == before

    compared = traingate("compare", "one", "two").stdout
    assert "executable built.sh" in compared
    assert ["loss", "[mode=fast]", "1", "2", "+100.000%"] in [line.split() for line in compared.splitlines()]


def test_no_commit_is_named_when_the_suite_cannot_see_the_work_tree(traingate):
    project = Project(traingate)
    outside = SUITE.replace('[sh, "{{ suite_dir }}/built.sh",', """[sh, -c, '. "$SOURCE/train.sh"', sh,""")
    outside = outside.replace("pack: 3", f"pack: 3\n  env: {{SOURCE: '{traingate.folder}'}}")
    good = project.commit({"s.yaml": outside, "train.sh": HEALTHY})
    project.commit({"train.sh": FAULTY})
    project.run("one")
    refused = traingate("bisect", good, "HEAD")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "GOOD fails too" in refused.stderr
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert "should be an earlier commit" in traingate("bisect", "HEAD", good).stderr
    assert "neither a build nor a commit" in traingate("bisect", "nothing", "HEAD").stderr


def test_the_cheapest_new_failure_is_followed():
    own = suite(axes={"n": [1, 2, 3, 4]}, verdict="fail")
    for case, check, news in zip(
        own["cases"], own["checks"], ["flaky", "still failing", "new", "new"], strict=True
    ):
        case["seconds"], check["news"] = case["params"]["n"], news
    assert cheapest_failure(build(0, own), None, None).params == {"n": 3}
    with pytest.raises(UserError, match="no failure"):
        cheapest_failure(build(0, suite(status="lost", verdict="error")), None, None)


@pytest.mark.parametrize(
    ("failure", "later", "expected"),
    [
        ({"verdict": "fail"}, {"verdict": "pass"}, "good"),
        ({"verdict": "fail"}, {"verdict": "fail"}, "bad"),
        ({"verdict": "fail"}, {"verdict": "error"}, "skip"),
        ({"verdict": "fail"}, {"verdict": "skip"}, "skip"),
        ({"verdict": "fail"}, {"status": "crashed", "verdict": "error"}, "skip"),
        ({"verdict": "fail"}, {"checks": []}, "skip"),
        ({"verdict": "error"}, {"verdict": "error"}, "bad"),
        ({"status": "crashed"}, {"status": "crashed"}, "bad"),
        ({"status": "crashed"}, {"status": "lost"}, "skip"),
        ({"status": "crashed"}, {"status": "ok"}, "good"),
    ],
)
def test_only_the_same_symptom_is_bad(failure, later, expected):
    target = cheapest_failure(build(0, suite(**failure)), None, None)
    assert outcome(target, build(1, suite(**later)))[0] == expected


def test_a_crash_can_be_chosen_beside_a_cheaper_failure():
    own = suite(axes={"n": [1, 2]}, verdict="fail", status=lambda p: ["ok", "crashed"][p["n"] - 1])
    assert [cheapest_failure(build(0, own), "s", name).symptom for name in ("c", "run")] == [
        "fail",
        "crashed",
    ]


@pytest.mark.parametrize(("value", "expected"), [(107.0, "bad"), (103.0, "skip")])
def test_a_suspect_run_at_the_known_bad_level_is_bad(value, expected):
    failed, later = suite(kind="history", verdict="fail"), suite(kind="history", value=value)
    failed["checks"][0]["shift"] = {"before": 100.0, "after": 108.0, "builds": 3}
    later["checks"][0]["shift"] = {"before": 100.0, "after": value, "builds": 1}
    assert outcome(cheapest_failure(build(0, failed), None, None), build(1, later))[0] == expected
