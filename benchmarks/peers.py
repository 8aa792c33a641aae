"""Runs ReFrame, bare Snakemake and traingate side by side on the same trivial cases, two at a time.

usage: python benchmarks/peers.py [--reframe PROGRAM] [--repeats N] [WORK ...]
       python benchmarks/peers.py --against COMMIT [--cases N]

Without --reframe, ReFrame is installed from PyPI into a temporary environment. Each case echoes one number,
which is read and checked. traingate's time includes extraction, checks, archive and report. Run it on an
idle machine. --against sets the CPU time of this checkout beside that of an earlier commit, taking turns.
"""

import argparse
import compileall
import os
import resource
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import traingate

BIN = Path(sys.executable).parent
CASES, LISTED = 720, 7200

REFRAME_SITE = """
site_configuration = {
    "systems": [{"name": "bench", "hostnames": [".*"], "max_local_jobs": 2, "partitions": [
        {"name": "cpu", "scheduler": "local", "launcher": "local", "environs": ["builtin"], "max_jobs": 2}]}],
    "logging": [{"level": "info", "handlers": [{"type": "file", "level": "info", "name": "reframe.log"}]}],
}
"""
REFRAME_TEST = """
import reframe as rfm
import reframe.utility.sanity as sn

@rfm.simple_test
class Trivial(rfm.RunOnlyRegressionTest):
    a = parameter(range(12))
    b = parameter(range(COUNT // 12))
    valid_systems = valid_prog_environs = ["*"]
    executable = "echo"
    reference = {"*": {"accuracy": (97, -0.02, None, "%")}}

    @run_after("init")
    def arguments(self):
        self.executable_opts = [str(self.a), str(self.b), "accuracy", "97"]

    @sanity_function
    def found(self):
        return sn.assert_found("accuracy", self.stdout)

    @performance_function("%")
    def accuracy(self):
        return sn.extractsingle(r"accuracy (\\S+)", self.stdout, 1, float)
"""
SNAKEFILE = """
rule gather:
    input: expand("out/{a}.{b}", a=range(12), b=range(COUNT // 12))
    output: "all"
    shell: "cat out/* | grep -c 'accuracy 97' > {output}"

rule case:
    output: "out/{a}.{b}"
    shell: "echo {wildcards.a} {wildcards.b} accuracy 97 > {output}"
"""


def suite(count, pack=1):
    return f"""
matrix: {{a: {list(range(12))}, b: {list(range(count // 12))}}}
run: {{command: [echo, "{{{{ a }}}}", "{{{{ b }}}}", accuracy, 97], pack: {pack}}}
metrics: [{{name: accuracy, pattern: 'accuracy (?P<value>\\S+)'}}]
checks: [{{kind: bounds, metric: accuracy, min: 95}}]
"""


def measure(command, files, repeats):
    """Median wall and CPU seconds, each run in a new folder."""
    walls, cpus = [], []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text)
            before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            walls.append(time.perf_counter() - start)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            cpus.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return statistics.median(walls), statistics.median(cpus)


def contests(reframe):
    """For each piece of work: the contenders, whose first is the yardstick, and their targets."""

    def reframe_job(count, *flags):
        files = {"site.py": REFRAME_SITE, "trivial.py": REFRAME_TEST.replace("COUNT", str(count))}
        return [reframe, "-c", "trivial.py", *flags], files

    run = [BIN / "traingate", "run", "s.yaml", "-c2"]
    bare = {"Snakefile": SNAKEFILE.replace("COUNT", str(CASES))}
    return {
        "run": [
            ("ReFrame, log level info", *reframe_job(CASES, "-C", "site.py", "--run"), None),
            ("bare Snakemake", [BIN / "snakemake", "-c2"], bare, None),
            ("traingate, a job each", run, {"s.yaml": suite(CASES)}, 1),
            ("traingate, packed", run, {"s.yaml": suite(CASES, CASES // 2)}, 0.25),
        ],
        "list": [
            ("ReFrame, log level info", *reframe_job(LISTED, "-C", "site.py", "--list"), None),
            ("ReFrame, default logging", *reframe_job(LISTED, "--list"), None),
            ("traingate plan", [BIN / "traingate", "plan", "s.yaml"], {"s.yaml": suite(LISTED)}, 0.1),
        ],
        "help": [
            ("python -c pass", [sys.executable, "-c", "pass"], {}, None),
            ("traingate --help", [BIN / "traingate", "--help"], {}, 10),
        ],
    }


def against(commit, cases, repeats):
    root = Path(__file__).parents[1]
    with tempfile.TemporaryDirectory() as earlier:
        tree = subprocess.run(["git", "archive", commit], cwd=root, check=True, capture_output=True).stdout
        subprocess.run(["tar", "-xC", earlier], input=tree, check=True)
        compileall.compile_dir(f"{earlier}/scripts", quiet=1)
        # It lacks this checkout, whose executor Snakemake would load beside the earlier code.
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", f"{earlier}/env"], check=True)
        (packages,) = Path(earlier).glob("env/lib/*/site-packages")
        (packages / "lent.pth").write_text(sysconfig.get_path("purelib"))
        program = [f"{earlier}/env/bin/python", "-m", "traingate"]
        print(f"| work | {commit}, CPU s | now, CPU s | ratio |\n|---|---|---|---|")
        for name, words, text in [
            ("12 cases, packed", "run s.yaml -c2", suite(12, 6)),
            (f"{cases} cases, a job each", "run s.yaml -c2", suite(cases)),
            (f"{cases} cases, packed", "run s.yaml -c2", suite(cases, cases // 2)),
            (f"plan {10 * cases} cases", "plan s.yaml", suite(10 * cases)),
        ]:
            times = {earlier: [], root: []}
            for folder in list(times) * repeats:
                command = ["env", f"PYTHONPATH={folder}/scripts", *program, *words.split()]
                times[folder].append(measure(command, {"s.yaml": text}, 1)[1])
            before, now = map(statistics.median, times.values())
            print(f"| {name} | {before:.3g} | {now:.3g} | {now / before:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", nargs="*", default=["run", "list", "help"], help="run, list or help")
    parser.add_argument("--reframe")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--against", metavar="COMMIT")
    parser.add_argument("--cases", type=int, default=CASES)
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    compileall.compile_dir(Path(traingate.__file__).parent, quiet=1)
    if arguments.against:
        against(arguments.against, arguments.cases, arguments.repeats)
        return
    with tempfile.TemporaryDirectory() as environment:
        if not arguments.reframe:
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
            subprocess.run([f"{environment}/bin/pip", "install", "-q", "reframe-hpc"], check=True)
        table = contests(arguments.reframe or f"{environment}/bin/reframe")
        print("| work | program | wall s | CPU s | ratio | target |\n|---|---|---|---|---|---|")
        for work in arguments.work:
            yardstick = None
            for name, command, files, target in table[work]:
                wall, cpu = measure(command, files, 21 if work == "help" else arguments.repeats)
                yardstick = yardstick or wall
                verdict = (
                    "" if target is None else f"{target}: {'met' if wall <= target * yardstick else 'MISSED'}"
                )
                print(
                    f"| {work} | {name} | {wall:.3g} | {cpu:.3g} | {wall / yardstick:.3g} | {verdict} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
