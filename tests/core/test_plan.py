import json
import os
import re
import socket
import sys
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from traingate.config.load_settings import from_snakemake, load_settings
from traingate.config.overrides import parse_value, spelled_out
from traingate.config.yaml_file import read_yaml
from traingate.errors import UserError
from traingate.plan.build import make_plan
from traingate.records.files import write_json

ROOT = Path(__file__).parents[2]


def cases(plan):
    return plan["suites"][0]["cases"]


def commands(plan):
    return [case["job"]["stages"][-1]["command"] for case in cases(plan)]


def skips(plan):
    return [re.split("; raise|; to skip", case["skip"])[0] for case in cases(plan)]


def test_the_weekly_io_buffers_matrix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planned = cases(make_plan(load_settings({"suites": ["io_buffers"], "tier": "weekly", "max_ranks": 12})))
    assert len(planned) == 72
    assert sum(case["job"]["ranks"] for case in planned) == 882
    assert sum(not case["skip"] for case in planned) == 46
    assert list(tmp_path.iterdir()) == []


def test_templates_keep_types_and_text_stays_text(plan):
    suite = """
        matrix: {version: [3.10], label: ["{{ 1 + 1 }} $(x)"], code: ["007"], flag: [true]}
        derive: {extra: "{{ ['-v', none, 2] }}", nothing: "{{ none }}", twice: "{{ ranks * 2 }}"}
        run:
          ranks: 2
          command: [t, "v{{ version }}", "{{ label }}", "{{ code }}", "--f={{ flag }}", "{{ extra }}",
                    "{{ nothing }}", 1e-3, 010, "${#a} {{ twice }}"]
    """
    assert commands(plan(suite, trainer_args=["--last"])) == [
        ["t", "v3.10", "{{ 1 + 1 }} $(x)", "007", "--f=true", "-v", "2", "1e-3", "010", "${#a} 4", "--last"]
    ]


def test_a_file_saved_on_windows_reads_like_a_clean_one_or_is_refused(plan):
    text = "run:\r\n  command:\r\n    - |\r\n      é\r\n      b\r\nchecks:\r\n"
    assert commands(plan(text.encode("utf-8-sig"))) == [["é\nb\n"]]
    with pytest.raises(UserError, match=r":4: is not UTF-8"):
        plan(text.encode("cp1252"))


def test_pasted_spaces_letter_case_and_dates(plan):
    suite = """
        run:
        \xa0\xa0command:\xa0["a\xa0b"]
        \xa0\xa0launcher: SRUN
        checks: [{kind: Bounds, metric: x, min: 1, reduce: MEAN}]
        known_failures: [{check: bounds_x, reason: r, expires: 2027/1/31}]
    """
    planned = plan(suite)
    assert commands(planned) == [["a\xa0b"]]
    assert planned["suites"][0]["checks"][0]["options"]["reduce"] == "mean"
    assert planned["suites"][0]["known_failures"][0]["expires"] == "2027-01-31"
    with pytest.raises(UserError, match="year first"):
        plan(suite.replace("2027/1/31", "01/02/2027"))
    with pytest.raises(UserError, match="the file is empty"):
        plan(suite, site="")


def test_layers_are_site_then_suite_then_tier_then_command_line(plan):
    site = "vars: {a: site, b: site, c: site, d: site, fast: true}\nrun: {nodes: 2, env: {A: site, B: site}}"
    suite = """
        vars: {b: suite, c: suite, d: suite}
        run: {ranks: 2, env: {B: suite}, command: ["{{ [a, b, c, d, fast] }}"]}
        tiers: {weekly: {vars: {c: tier, d: tier}}}
    """
    planned = plan(suite, site, ["d=line", "fast=n", "run.timeout=1h30m"], tier="weekly")
    job = cases(planned)[0]["job"]
    assert commands(planned) == [["site", "suite", "tier", "line", "false"]]
    assert (job["nodes"], job["timeout"], job["stages"][0]["env"]) == (2, 5400, {"A": "site", "B": "suite"})


def test_exclusions_repeats_and_an_overridden_axis(plan):
    suite = """
        matrix: {a: [0, 1, 2, 9], b: [x, y]}
        repeats: 2
        derive: {share: "{{ 6 // a }}"}
        exclude: [{a: 0}, {a: 1, b: y}, "{{ share == 3 and b == 'x' }}", {a: 9}]
        run: {command: ["{{ a }}{{ b }}{{ repeat }}"]}
    """
    assert commands(plan(suite, overrides=["a=[0, 1, 2]"])) == [["1x1"], ["1x2"], ["2y1"], ["2y2"]]


def test_any_name_or_value_can_be_on_an_axis(plan):
    suite = """
        matrix: {kind: [a, b], range: [1], flags: [[--x, 1], []]}
        run: {command: ["{{ kind }}{{ range }}", "{{ flags }}"]}
    """
    planned = plan(suite, overrides=["kind=c"])
    assert commands(planned) == [["c1", "--x", "1"], ["c1"]]
    assert cases(planned)[0]["params"]["flags"] == '["--x", 1]'


def test_a_launchers_options_merge_only_with_its_own(plan):
    def launcher(site, own):
        planned = plan(f"run: {{command: [t], launcher: {own}}}", f"run: {{launcher: {site}}}")
        return cases(planned)[0]["job"]["stages"][0]["launcher"]

    assert launcher("mpirun", "{hosts: a}") == {"kind": "mpirun", "hosts": ["a"]}
    assert launcher("{kind: mpirun, hosts: a}", "{kind: srun}") == {"kind": "srun"}


def test_a_stage_sees_its_own_ranks(plan):
    planned = plan("run: {stages: {a: {ranks: 3, command: ['{{ ranks }}']}, b: {command: ['{{ ranks }}']}}}")
    assert [stage["command"] for stage in cases(planned)[0]["job"]["stages"]] == [["3"], ["1"]]


def test_a_suite_of_another_tier_is_planned_as_in_its_own(plan):
    suite = """
        when: {tiers: weekly}
        run: {command: ["{{ {'weekly': 9}[tier] }}"], inputs: absent, conda: absent.yaml}
    """
    assert commands(plan(suite)) == [["9"]]


def test_an_axis_named_ranks_sets_them(plan):
    planned = plan("matrix: {ranks: [1, 7]}\nrun: {command: [t]}")
    assert [case["job"]["ranks"] for case in cases(planned)] == [1, 7]
    assert skips(planned) == ["", "needs 7 ranks, and site local allows 6"]


def test_the_local_rank_limit(plan, monkeypatch):
    monkeypatch.delenv("TRAINGATE_MAX_RANKS")
    assert plan("run: {command: [t]}")["max_ranks"] == max(12, os.cpu_count())
    assert plan("run: {command: [t]}", overrides=["max_ranks=3"])["max_ranks"] == 3


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ("when: {tiers: [weekly]}", "not in the tier quick; its tiers are: weekly"),
        (
            "when: {sites: [ray]}\nderive: {x: '{{ y }}'}",
            "not supported on the site local; it runs on ray",
        ),
        ("when: {not_sites: local}", "not supported on the site local"),
        ("derive: {x: '{{ executable }}'}", "site local declares no executable for this suite"),
        ("skip: [{where: '{{ true }}', reason: needs GPUs}]", "needs GPUs"),
    ],
)
def test_skips_carry_their_reason(plan, keys, reason):
    planned = plan(f"run: {{command: [t]}}\n{keys}")
    assert (skips(planned), planned["jobs"]) == ([reason], [])


def test_an_opt_in_suite_runs_only_when_named(plan):
    suite = "when: {opt_in: true}\nrun: {command: [t]}"
    assert skips(plan(suite)) == [""]
    assert skips(plan(suite, suites=["."])) == ["opt-in only: it runs when it is named"]


def test_variants_are_an_axis_and_a_failed_compile_is_an_error(plan):
    suite = "run: {command: ['{{ executable }}']}"
    site = f"variants:\n  gcc: {{executable: {sys.executable}}}\n  none:\n"
    site += "  icc: {executable: gone, optional: %s}"
    planned = plan(suite, site % "yes")
    assert [case["params"] for case in cases(planned)] == [
        {"variant": name} for name in ("gcc", "none", "icc")
    ]
    assert commands(planned)[0] == [sys.executable]
    assert [skip.split()[-1] if skip else "" for skip in skips(planned)] == ["", "suite", "absent"]
    with pytest.raises(UserError, match=r"cluster.yaml:4: variants.icc.executable: .*gone is absent"):
        plan(suite, site % "no")
    assert len(cases(plan("run: {command: [t]}", site % "no"))) == 1


def test_the_site_is_found_by_cluster_or_host(plan, tmp_path, monkeypatch):
    (tmp_path / "sites").mkdir()
    (tmp_path / "sites/big.yaml").write_text("match: {clusters: cat*}")
    monkeypatch.setenv("SLURM_CLUSTER_NAME", "other")
    assert plan("run: {command: [t]}")["site"] == "local"
    (tmp_path / "sites/desk.yaml").write_text(f"match: {{hosts: '{socket.gethostname()}'}}")
    assert plan("run: {command: [t]}")["site"] == "desk"
    monkeypatch.setenv("SLURM_CLUSTER_NAME", "catalyst")
    assert plan("run: {command: [t]}")["site"] == "big"


def test_a_resumed_build_stays_on_its_site(plan, tmp_path):
    suite = "run: {command: [t]}"
    write_json(tmp_path / "results/b/plan.json", plan(suite, build="b"))
    with pytest.raises(UserError, match="ran on the site local"):
        plan(suite, "match: {hosts: '*'}", build="b")
    assert (plan(suite)["site"], plan(suite, build="b")["site"]) == ("cluster", "local")


PAIRS = """
    matrix: {procs: [1, 2, 7], model: [a, b]}
    run: {ranks: "{{ procs }}", command: [t, "{{ model }}"]}
    checks:
      - {kind: agree, metric: x, across: model}
      - {kind: parity, metric: x, reference: {procs: 1}}
      - {kind: parity, metric: x, reference: {procs: 1, model: a}, where: {procs: 2}}
"""


def test_checks_find_their_partners(plan):
    planned = plan(PAIRS)["suites"][0]["checks"]
    found = [(c["name"], [case[:3] for case in c["cases"]]) for c in planned if not c["skip"]]
    assert found == [
        ("agree_x", ["1-a", "1-b"]),
        ("agree_x", ["2-a", "2-b"]),
        ("parity_x", ["2-a", "1-a"]),
        ("parity_x", ["2-b", "1-b"]),
        ("parity_x_2", ["2-a", "1-a"]),
        ("parity_x_2", ["2-b", "1-a"]),
    ]
    assert [check["params"] for check in planned[:3]] == [{"procs": 1}, {"procs": 2}, {"procs": 7}]
    assert sum(bool(check["skip"]) for check in planned) == 3


def test_selection_by_value_and_id(plan):
    chosen = plan(PAIRS, only=["procs=1", "procs=2", "model=b"])
    (first, second) = [
        case["id"] for job in chosen["jobs"] for case in cases(chosen) if case["id"] in job["cases"]
    ]
    assert (first[:3], second[:3]) == ("1-b", "2-b")
    assert [job["cases"] for job in plan(PAIRS, only=[f"s/{second}"])["jobs"]] == [[second]]


def test_packs_hold_one_shape_and_long_jobs_come_first(plan):
    planned = plan("matrix: {ranks: [1, 2], n: [1, 2, 3]}\nrun: {command: [t], pack: 2}")
    assert [[case[:3] for case in job["cases"]] for job in planned["jobs"]] == [
        ["1-1", "1-2"],
        ["1-3"],
        ["2-1", "2-2"],
        ["2-3"],
    ]
    seconds = {("s", case["id"]): 10.0 * case["params"]["n"] ** 2 for case in cases(planned)}
    timed = make_plan(load_settings({"suites": ["s.yaml"]}), lambda *_: seconds)
    assert [job["seconds"] for job in timed["jobs"]] == [90, 90, 50, 50]


@pytest.mark.parametrize(
    "run",
    [
        "command: ['{{ suite_dir }}/pkg/__main__.py']",
        "command: [python, '{{ suite_dir }}/pkg/model.py']",
        "command: [sh, -c, 'python {{ suite_dir }}/pkg/__main__.py --fast']",
        "command: [python, pkg/__main__.py], cwd: .",
        "command: [python, -m, pkg], env: {PYTHONPATH: '{{ suite_dir }}'}",
        "command: [t], inputs: 'pkg/*'",
    ],
)
def test_a_changed_program_changes_the_fingerprint(plan, tmp_path, run):
    (tmp_path / "pkg").mkdir()
    for name in ("__init__", "__main__", "model"):
        (tmp_path / f"pkg/{name}.py").write_text("a = 1")

    def fingerprint():
        return cases(plan(f"run: {{{run}}}"))[0]["job"]["fingerprint"]

    before = fingerprint()
    assert fingerprint() == before
    (tmp_path / "pkg/__main__.py").write_text("a = 2")
    assert fingerprint() != before


def test_snakemake_config_gives_typed_overrides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for given_set in ({"a": ["1", "x"]}, "a=[1, x]", ["a=[1, x]"]):
        settings = from_snakemake({"set": given_set, "build": 12})
        assert (settings.set, settings.build) == ({"a": [1, "x"]}, "12")


def test_settings_are_told_from_another_tools_config(traingate, monkeypatch):
    monkeypatch.chdir(traingate.folder)
    traingate.write("config/config.yaml", "model: resnet\nlr: 0.1\nresults: out")
    assert load_settings({}).results.endswith("results")
    traingate.write("config/config.yaml", "keep_builds: 3")
    assert load_settings({}).keep_builds == 3
    traingate.write("config/config.yaml", "keep_builds: 3\nnotfy: [mail]")
    with pytest.raises(UserError, match="did you mean 'notify'"):
        load_settings({})


values = st.none() | st.booleans() | st.integers() | st.text(st.characters(categories=["L", "N", "P", "Zs"]))


@given(values | st.lists(values, max_size=3))
def test_an_override_survives_being_written_down(value):
    assert parse_value(spelled_out({"key": value})["key"]) == value


@pytest.mark.parametrize("kind", ["suite", "site", "settings"])
def test_the_published_schema_is_current_and_fits_the_shipped_files(traingate, kind):
    schema = json.loads(traingate("schema", kind).stdout)
    assert schema == json.loads((ROOT / f"docs/schema/{kind}.json").read_text())
    for path in ROOT.glob(
        {"suite": "config/suites/*", "site": "config/sites/*", "settings": "config/*.yaml"}[kind]
    ):
        jsonschema.Draft202012Validator(schema).validate(read_yaml(path).data)
    with pytest.raises(jsonschema.ValidationError):  # This checks the schema itself too, which is slow.
        jsonschema.validate({"run": {"command": ["t"]}, "chekcs": []}, schema)


def test_the_shipped_suites_say_that_they_are_not_the_users(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "own example suites" in make_plan(load_settings({}))["notes"][0]
    (tmp_path / "s.yaml").write_text("run: {command: ['true']}")
    assert make_plan(load_settings({"suites": ["s.yaml"]}))["notes"] == []
