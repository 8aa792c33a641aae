"""Which numbers of a line have which names. It depends only on the text between them, so it is found once."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from traingate.extract.counts import BAR, named_counts
from traingate.extract.masking import FIRST_SLOT, Composed, N, Place, masked
from traingate.extract.rows import Units, Wording, metric_names
from traingate.extract.spellings import NamedValue, pairs_in, tidied
from traingate.extract.words import COUNTERS, SETTINGS_TITLE, TRACKER, is_result, phase_of
from traingate.records.numbers import unit_at

_ECHO = re.compile(rf"^\s*(?:\++ |export )|\bpython[\d.]* |\.py | --\w|\w\([^()]*$|{SETTINGS_TITLE}")
_SUBGROUP = re.compile(
    r"(?i)(?<![a-z])(?:(?<!process.)(?<!default.)(?<!global.)(?<!world.)(?:sub.?)?group"
    r"|sub.?comm\w*|sub.?mesh|shard|[tpdecs]p|(?:tensor|pipeline|model|expert|context|sequence).parallel)"
    rf"(?![a-z]|\w* ?[:=]? ?{N}(?!:)).*\bworld_size"
)
_SHAPE = re.compile(rf"=\({N}, ?{N}")  # of a layer
_WRAPPER = re.compile(r"""(?<=[:= ])[\w.]{1,40}\([\['" ]*$""")  # as in loss: tensor(0.5)
_CLOSED = re.compile(r"\([^()]*\)")
_WORDS = re.compile(r"(?<![\w/.@-])[^\W\d_](?:[^\W_]*(?![\w/.@-])|\w*(?=[\[({]))")


@dataclass
class _RowDraft:
    """The pairs of a line that make one row."""

    phase: str
    label: str
    places: dict[str, Place] = field(default_factory=dict)
    loose: set[str] = field(default_factory=set)


class LineLayout(NamedTuple):
    rows: list[tuple[dict[str, Place], Wording, Units]]
    is_bar: bool


@lru_cache(maxsize=2**14)
def layout(texts: tuple[str, ...], only_equals: bool) -> LineLayout:
    """`texts` are what stands before, between and after the numbers."""
    line = masked(texts)
    if tracker := TRACKER.match(line):
        line = line[tracker.end() :].lstrip()
    is_bar = bool(BAR.search(line))
    if _SUBGROUP.search(line):
        line = line.replace("world_size", "group_size")
    text, counts, heading = named_counts(tidied(line))
    pairs = list(pairs_in(text))
    names = metric_names(tuple(pair.name for pair in pairs))
    if not ((counts and not is_bar) or any(is_result(name) or name in COUNTERS for name in names)):
        pairs = [pair for pair in pairs if pair.sign != " "]  # in prose, any word may stand before a number
    if only_equals:
        pairs = [pair for pair in pairs if "=" in pair.sign or pair.name.lower() == "rank"]
    if tracker:
        pairs = [pair for pair in pairs if metric_names((pair.name,))[0] not in COUNTERS]
    numbers = [pair.value for pair in pairs if isinstance(pair.value, int)]
    if tracker or (not numbers and (heading is None or is_bar)):
        counts = {}  # a bare fraction or bar may count anything
    lead = text.partition(chr(FIRST_SLOT + numbers[0]))[0] if numbers else ""
    lead = _WRAPPER.sub("", lead)
    is_argument = (len(pairs) == 1 and text.endswith(",")) or (not counts and _SHAPE.search(text))
    shared = Wording(
        spaced=any(pair.sign == " = " for pair in pairs),
        echo=bool(is_argument or _ECHO.search(_CLOSED.sub("", lead))),
        heading=bool(heading),
        in_log=True,
        indented=line.startswith(("  ", "\t")) and not (counts or is_bar),
    )
    records = _records(pairs, counts) or [_RowDraft(*_described(text))] * bool(counts)
    rows = []
    earlier: dict[str, Place] = {}
    for record in records:
        wording = shared._replace(
            phase="summary" if tracker else record.phase,
            label=record.label,
            loose=frozenset(record.loose),
            borrowed=frozenset(earlier.keys() - record.places.keys()),
        )
        units = {name: unit_at(texts[at + 1]) for name, at in record.places.items() if isinstance(at, int)}
        places = counts | earlier | record.places
        earlier = {name: at for name, at in places.items() if metric_names((name,))[0] in COUNTERS}
        if all(isinstance(at, int) for at in places.values()):  # as a Shape has them, to share its table
            places = dict(sorted(places.items(), key=itemgetter(1)))
        rows.append((places, wording, tuple(item for item in units.items() if item[1])))
    return LineLayout(rows, is_bar)


def _records(pairs: list[NamedValue], counts: dict[str, Place]) -> list[_RowDraft]:
    """A new one starts where a name comes again, or the phase changes."""
    records: list[_RowDraft] = []
    last = _RowDraft("", "")
    for before, name, sign, value in pairs:
        phase, label = _described(before)
        phase = phase or (phase_of(name.partition(" ")[0]) if " " in name else "")
        if "=" not in sign and not (label or phase or name in counts):
            while name in last.places and isinstance(value, int):
                name += "_"  # a second value of that name
        if not records or name in last.places or name in counts or phase not in ("", last.phase):
            speaker = {
                key: place for key, place in last.places.items() if key.lower() in ("rank", "instance")
            }
            records.append(last := _RowDraft(phase or last.phase, label, speaker))
        elif label and not any(isinstance(place, int) for place in last.places.values()):
            last.label = label
        if not last.places and sign == ":" and value == Composed("") and len(pairs) > 1:
            last.label = f"{last.label} {name.lower()}".strip()  # as in "cat: recall: 0.5"
        last.places[name] = value
        if "=" not in sign:
            last.loose.add(name)
    return records


@lru_cache(maxsize=1024)
def phase_of_title(texts: tuple[str, ...]) -> str:
    """That of a short line such as `Validation results:`."""
    words = _WORDS.findall(masked(texts))
    return _described(" ".join(words))[0] if len(words) < 5 else ""


def _described(text: str) -> tuple[str, str]:
    """The last phase that the text names, and its last other words."""
    words = _WORDS.findall(text)
    phases = [phase for word in words if (phase := phase_of(word))]
    return (phases or [""])[-1], " ".join([word.lower() for word in words if not phase_of(word)][-3:])
