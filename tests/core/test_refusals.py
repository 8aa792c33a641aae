import pytest

from traingate.errors import UserError

RUN = "run: {command: [echo, '{{ a }}']}\nmatrix: {a: [1, 2]}\n"
METRIC = RUN + "metrics: [{name: loss, pattern: '(?P<value>.*)'}]\n"

REFUSED = [
    ("", "s.yaml: the key 'run' is missing"),
    ("- a", "s.yaml:1: should hold lines"),
    (RUN + "chekcs: []", "s.yaml:3: chekcs: unknown key; did you mean 'checks'?"),
    (RUN + "Checks: []", "did you mean 'checks'?"),
    ("run:\n  command: [a]\n  timout: 1", "s.yaml:3: run.timout: unknown key; did you mean 'timeout'?"),
    ("run:\n  comand: [a]", "did you mean 'command'"),
    ("run: {command: echo hi}", "should be a list of arguments"),
    ("run: {command: []}", "needs one of `command`"),
    ("run: {command: ['{{ null_value }}']}\nvars: {null_value: null}", "needs one of `command`"),
    ("run: {command: [a], stages: {b: {command: [b]}}}", "only one of"),
    ("run: {command: [a], ranks: 0}", "run.ranks: should be greater than or equal to 1"),
    ("run: {command: [a], ranks: '{{ 3 / 2 }}'}", "run.ranks: should be a valid integer"),
    ("run: {command: [a], ranks: true}", "should be a number"),
    ("run: {command: [a], timeout: soon}", "should be a duration"),
    ("run: {command: [a], launcher: mpirn}", "did you mean 'mpirun'"),
    ("run: {command: [a], conda: none.yaml}", "neither an environment file"),
    ("run: {command: [a], inputs: none.txt}", "no file matches"),
    ("run:\n  command: [a]\n  ranks: {{ a }}", "s.yaml:3: put quotes around"),
    ("run:\n\tcommand: [a]", "s.yaml:2: not valid YAML: a tab"),
    (RUN + "run: {}", "s.yaml:3: the key 'run' is repeated (first on line 1)"),
    (RUN + "---\n" + RUN, "a second YAML document"),
    ("a: &a [*a]", "levels"),
    ("run: !!python/object/apply:os.system [echo]", "run: should be a mapping"),
    ("#" * 1_000_001, "larger than the limit"),
    ("run: {command: ['{{ siet }}']}", "s.yaml:1: run.command[0]: 'siet' is undefined; did you mean 'site'"),
    ("run: {command: ['{{ [siet] }}']}", "'siet' is undefined"),
    ("run: {command: ['{{ 1 + }}']}", "bad template"),
    ("run: {command: ['{{ site.__class__.__mro__ }}']}", "unsafe"),
    (RUN + "derive: {b: '{{ 1 // (a - 2) }}'}", "by zero\n  in the case a=2"),
    (RUN + "derive: {a: 1}", "an axis has the same name"),
    ("run: {command: [a]}\nmatrix: {a: []}", "matrix.a: an axis with no values"),
    ("run: {command: [a]}\nmatrix: {a: }", "matrix.a: an axis with no values"),
    ("run: {command: [a]}\nmatrix: {a: [1, 2, 1]}", "the value 1 is repeated"),
    ("run: {command: [a]}\nmatrix: {a: [.nan]}", "finite"),
    (RUN + "repeats: 50001", "100,002 cases; the limit for a build is 100,000"),
    (RUN + "repeats: 1000000000000", "the limit for a build"),
    (RUN + "exclude: [{a: [1, 2]}]", "every case is excluded"),
    (RUN + "exclude: [{aa: 1}]", "no such axis; did you mean 'a'"),
    (RUN + "exclude: [{a: 3}]", "the axis has no value 3"),
    (RUN + "exclude: ['a == 1']", "should be a mapping"),
    (RUN + "tiers: {weekly: {run: {nodse: 2}}}", "s.yaml:3: run.nodse: unknown key"),
    (RUN + "metrics: [{name: x, pattern: '('}]", "is not a regular expression"),
    (RUN + "metrics: [{name: x, pattern: 'loss (.*)'}]", "needs a group named value"),
    (RUN + "metrics: [{format: megatorn}]", "did you mean 'megatron'"),
    (RUN + "metrics: [{format: csv, scale: 0}]", "would make all values agree"),
    (RUN + "metrics: [{name: x, pattern: '(?P<value>a{99999999999})'}]", "is not a regular expression"),
    (RUN + "vars: [a]", "vars: should be a mapping"),
    (RUN + "vars: {b: !!bool maybe}", "cannot be read as bool"),
    (RUN + "vars: {b: !!binary aGk=}", "is not supported"),
    (RUN + "vars: {prepared: 1}", "is kept for"),
    (RUN + "derive: {b: '{{ 10 ** (10 ** 10) }}'}", "cannot work out"),
    (
        RUN + "derive: {size: big}\nchecks: [{kind: files, glob: a, where: {size: bigg}}]",
        "did you mean 'big'",
    ),
    ("run: {command: [a], ranks: 100000000}", "less than or equal to 1000000"),
    (METRIC + "checks: [{kind: bound, metric: loss}]", "unknown kind 'bound'; did you mean 'bounds'"),
    (METRIC + "checks: [{metric: loss}]", "the key 'kind' is missing"),
    (METRIC + "checks: [{kind: bounds, metric: loss}]", "could never fail"),
    (
        METRIC + "checks: [{kind: bounds, metric: loss, mni: 1}]",
        "checks[0].mni: unknown key; did you mean 'min'",
    ),
    (METRIC + "checks: [{kind: bounds, metric: los, min: 1}]", "no metric 'los'; did you mean 'loss'"),
    (METRIC + "checks: [{kind: bounds, metric: loss, min: .nan}]", "finite"),
    (METRIC + "checks: [{kind: bounds, metric: loss, min: 1, stage: b}]", "no stage 'b'"),
    (METRIC + "checks: [{kind: agree, metric: loss, across: a, rel_tol: .inf}]", "finite"),
    (METRIC + "checks: [{kind: agree, metric: loss, across: a, rel_tol: -1}]", "greater than or equal to 0"),
    (METRIC + "checks: [{kind: agree, metric: loss, across: a, where: {a: 1}}]", "nothing to compare"),
    (METRIC + "checks: [{kind: parity, metric: loss, reference: {a: 3}}]", "the axis has no value 3"),
    (
        METRIC + "exclude: [{a: 1}]\nchecks: [{kind: parity, metric: loss, reference: {a: 1}}]",
        "has no reference",
    ),
    (METRIC + "checks: [&c {kind: identical, metric: loss, name: n}, *c]", "another check is named 'n'"),
    (METRIC + "known_failures: [{check: c, reason: r, expires: 2030-01-01}]", "no check 'c'"),
    (
        "matrix: {a: [1, 2]}\nrun: {command: [echo, '{{ case_dir }}'], timeout: '{{ a }}'}\n"
        "checks: [{kind: parity, metric: loss, reference: {a: 1}}]",
        "have the same command, environment and launch",
    ),
]


@pytest.mark.parametrize(("suite", "words"), REFUSED, ids=[words for _, words in REFUSED])
def test_a_bad_suite_is_refused_with_place_and_cause(plan, suite, words):
    with pytest.raises(UserError, match=r"s\.yaml") as refusal:
        plan(suite)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"tier": "weakly"}, "did you mean 'weekly'"),
        ({"overrides": ["aa=1"]}, "--set aa: no suite uses this name; did you mean 'a'"),
        ({"overrides": ["run.timout=1"]}, "--set run.timout: run.timout: unknown key"),
        ({"overrides": ["vars.aa=1"]}, "no suite uses this name"),
        ({"overrides": ["matrix.aa=1"]}, "no suite uses this name"),
        ({"overrides": ["derive.aa=1"]}, "no suite uses this name"),
        ({"overrides": ["a"]}, "should be KEY=VALUE"),
        ({"only": ["a=3"]}, "no such value"),
        ({"only": ["b=1"]}, "no suite has this axis"),
        ({"only": ["nothing"]}, "no case has this id"),
        ({"build": "../up"}, "an id is"),
        ({"build": "latest"}, "there is no build"),
        ({"rerun_failed": True}, "needs --build"),
        ({"suites": ["t.yaml"]}, "no such suite; did you mean 's.yaml'"),
        ({"teir": "weekly"}, "did you mean 'tier'"),
    ],
)
def test_bad_settings_are_refused(plan, settings, words):
    with pytest.raises(UserError) as refusal:
        plan(RUN, **settings)
    assert words in str(refusal.value)


def test_the_command_exits_2_with_one_line(traingate):
    traingate.write("s.yaml", RUN)
    done = traingate("plan", "s.yaml", "--site", "locl")
    assert (done.returncode, done.stderr) == (2, "traingate: unknown site 'locl'; did you mean 'local'?\n")


@pytest.mark.parametrize(
    ("words", "right"), [("plan --comands", "--commands"), ("compare --stpes 3 a b -- true", "--steps")]
)
def test_any_command_offers_the_nearest_flag(traingate, words, right):
    done = traingate(*words.split())
    assert done.returncode == 2 and f"did you mean '{right}'" in done.stderr
