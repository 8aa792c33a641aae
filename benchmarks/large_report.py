"""Time, size and memory of the outputs when all of 720 and of 7,200 cases fail, and of the index.

Exits with 1 if a page reaches 10 MB, or if ten times the work costs more than twelve times the time.
"""

import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from report.summaries import case, check, matrix, suite, summary
from traingate.records.files import write_json, write_text
from traingate.report.index import write_index
from traingate.report.junit import junit_xml
from traingate.report.page import render_report
from traingate.report.text import markdown_summary

LOG = "".join(f"step={step} loss=0.123456 grad_norm=1.23456 step_seconds=0.0123\n" for step in range(40))


def made_up(size, verdict):
    axes = matrix(batch=range(size // 12), procs=range(1, 7), model=["partitioned", "distributed"])
    cases = [case(params, log_tail=LOG if verdict == "fail" else "") for params in axes]
    return summary(
        suite(cases, [check(one, verdict, used=2.0 if verdict == "fail" else 0.5) for one in cases])
    )


def cpu_seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def write_all(build):
    return render_report(build), junit_xml(build), markdown_summary(build)


def index_seconds(builds):
    build = {"counts": {"ok": 720, "pass": 720}, "partial": False} | made_up(720, "pass")
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch)
        write_json(results / "0" / "summary.json", build)
        write_text(results / "0" / "report.html", render_report(build))
        for number in range(1, builds):
            (results / str(number)).mkdir()
            for name in ("summary.json", "report.html"):
                (results / str(number) / name).hardlink_to(results / "0" / name)
        return cpu_seconds(partial(write_index, results))


def main():
    first = cpu_seconds(partial(write_all, made_up(720, "pass")), repeats=1)
    print(f"720 passing cases, templates compiled too: {first:.2f} s")
    seconds, sizes = {}, {}
    for size in (720, 7200):
        build = made_up(size, "fail")
        seconds[size] = cpu_seconds(partial(write_all, build))
        sizes[size] = len(render_report(build).encode()) / 1e6
        print(f"{size} failing cases: {seconds[size]:.2f} s, a page of {sizes[size]:.1f} MB")
    few, many = index_seconds(52), index_seconds(520)
    print(f"index of 52 builds of 720 cases: {few:.3f} s; of 520: {many:.3f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    return int(sizes[7200] >= 10 or seconds[7200] > 12 * seconds[720] or many > 12 * few)


if __name__ == "__main__":
    sys.exit(main())
