"""Expands a file with the key `battery` into ordinary suites."""

from traingate.config.battery import Battery
from traingate.config.suite import Suite
from traingate.config.validate import validate
from traingate.config.yaml_file import Document
from traingate.generate.battery_design import Design
from traingate.generate.battery_probe import ProbedSuites
from traingate.generate.battery_suites import Suites

_OWN_NAMES = {
    "num_ranks",
    "accumulation",
    "run_steps",
    "uneven_shards",
    "epoch_steps",
    "resume_step",
    "ranks",
}


class BatteryFile(Suite):
    battery: Battery


def expand_battery(name: str, document: Document) -> list[tuple[str, Document]]:
    written = validate(BatteryFile, document)
    by_stage = any(not metric.file or "{stage}" in metric.file for metric in written.metrics)
    design = Design(written.battery, by_stage or not written.metrics)
    _refuse_conflicts(written, design, document)
    suites = (ProbedSuites if written.battery.probe else Suites)(document, written, design).all()
    everywhere = {check.get("name") for suite in suites.values() for check in suite["checks"]}
    for part, suite in suites.items():
        if written.formerly:
            suite["formerly"] = [f"{old}_{part}" for old in written.formerly]
        if written.known_failures:
            own = {check.get("name") for check in suite["checks"]}
            suite["known_failures"] = [
                known
                for known in document.data["known_failures"]
                if known["check"] in own or (part == next(iter(suites)) and known["check"] not in everywhere)
            ]
    return [
        (f"{name}_{part}", Document(data, document.origin, document.places)) for part, data in suites.items()
    ]


def _refuse_conflicts(written: BatteryFile, design: Design, document: Document) -> None:
    battery, flags = written.battery, written.battery.flags
    for key in ("ranks", "stages", "roles"):
        if getattr(written.run, key):
            raise document.error(
                ("run", key), "a battery sets the ranks and stages itself; give one `command`"
            )
    if written.run.probe:
        raise document.error(("run", "probe"), "a battery sets the probe itself; give `battery.probe: true`")
    if not written.run.command:
        raise document.error(("run",), "a battery needs the trainer's `command`")
    for section in ("matrix", "derive", "vars"):
        if taken := _OWN_NAMES & getattr(written, section).keys():
            raise document.error((section, min(taken)), "the battery uses this name itself")
    pieces = {n * design.accumulation for n in [1, *design.ranks]}
    divisors = pieces if flags.micro_batch else design.ranks if flags.rank_batch else []
    if wrong := [n for n in sorted(divisors) if design.batch % n]:
        raise document.error(
            ("battery", "batch"), f"should divide by {wrong[0]}, as the flag sets one rank's share"
        )
    if design.batch < max(pieces):
        raise document.error(
            ("battery", "batch"), f"is too small for {max(pieces)} micro-batches over all ranks"
        )
    if battery.train_rows and battery.train_rows < design.batch:
        raise document.error(("battery", "train_rows"), "is less than one batch")
