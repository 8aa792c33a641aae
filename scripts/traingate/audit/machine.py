"""Whether a difference that nothing explains comes from the code, from chance, or from one device.

The ranks make their updates once more, each on the next device, and check their matrix products meanwhile.
"""

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, NotJudged, spans
from traingate.audit.fingerprints import added, errors
from traingate.audit.folders import MAIN
from traingate.audit.modules import places_of
from traingate.audit.noise import EQUAL
from traingate.audit.run import Run
from traingate.audit.starts import Start

_REPEAT = Start(
    "repeat", "the run that repeats the updates on other devices", MAIN, {"verify": True}, rotate=1
)
_DEVICE = "Run the vendor's diagnostics on that device, and keep jobs off it until they pass."


def faulty_device(audit: Audit, update: int) -> Finding | None:
    """A fault of the code follows the rank, and one of a device stays with the device."""
    repeat = audit.start(_REPEAT)
    wrong = {
        n: rank.records["miscomputed"][0]
        for n, rank in enumerate(repeat.ranks)
        if "miscomputed" in rank.records
    }
    if not wrong or len(wrong) == audit.ranks:  # What all ranks do to a product is meant, as by a hook.
        return None
    number, seen = next(iter(wrong.items()))
    place = _place(repeat, number)
    before = [rank for rank in range(audit.ranks) if _place(audit.main, rank) == place]
    message = f"{seen['module']} gives wrong matrix products on {place}, as rank {number}"
    if len(before) == 1 and before != [number]:
        message += f" of a repeat; in the first run that was rank {before[0]}"
    else:
        message += "; the other ranks' are right"
    blamed = before if len(before) == 1 else [number]
    return Finding(
        update, "forward", message, _DEVICE, ranks=blamed, place=places_of(repeat).get(seen["module"])
    )


def how_it_repeats(audit: Audit, update: int) -> str:
    """Words to follow a finding."""
    try:
        repeat = audit.start(_REPEAT)
    except NotJudged:
        return ""
    ranks = range(audit.ranks)
    moved = any(_place(repeat, rank) != _place(audit.main, rank) for rank in ranks)
    for one, other in zip(audit.main.steps, repeat.steps, strict=False):
        if one.update > update or one.rows != other.rows:
            return "" if one.update <= update else _the_code(moved)
        own = [
            [added(m.own.table for m in step.ranks[r].micro_batches) for step in (one, other)] for r in ranks
        ]
        limit = max(EQUAL, audit.floor / 10)
        if apart := [r for r in ranks if max(errors(*own[r]).values(), default=0) > limit]:
            where = f"; on {' and '.join(dict.fromkeys(_place(audit.main, r) for r in apart[:2]))}"
            cause = "a kernel or a device" if moved else "a kernel or a draw"
            return f"{where}, {spans('rank', apart)} did not repeat it, so {cause} is not deterministic"
    return _the_code(moved)


def _the_code(moved: bool) -> str:
    return "; it repeats on other devices, so it lies in the code" if moved else "; it repeats exactly"


def _place(run: Run, rank: int) -> str:
    return f"{run.ranks[rank].host} ({run.ranks[rank].device})"
