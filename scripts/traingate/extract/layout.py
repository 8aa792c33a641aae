"""Which numbers of a line have which names. It depends only on the text between them, so it is found once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from traingate.extract.counts import BAR, named_counts
from traingate.extract.rows import A_LIST, Wording, metric_names
from traingate.extract.slots import FIRST_SLOT, N, masked
from traingate.extract.words import COUNTERS, FILLERS, UNIT, is_result, phase_of
from traingate.records.cells import MISSING
from traingate.records.numbers import plain

# What loggers put around a message: levels, dates, places in the source, process numbers, addresses.
_LOGGER = re.compile(
    r"^[IWEF]\d{4} [^\]]*\]|(?:^(?:(?!=|(?i:rank|step|epoch|iter|loss|val|test)).){0,200}?)?"
    r"\b(?:INFO|DEBUG|WARN(?:ING)?|ERROR|CRITICAL|SUCCESS)\b(?::(?:root:|__main__:|[\w.]+:(?=[^\W\d]|\[)))?"
    rf"|(?<![\w=]){N}[-/]{N}[-/]{N}|(?<![\w-])[\w-]++\.(?:py|cc|cpp|hpp|cu|go)\s*:\s*{N}"
    rf"|(?<![\w.])[\w.]++:[\w<>]+:{N} +- "
    rf"|\([^()]*\bpid={N}[^()]*\)|\b\w++://\S*|\b(?:cuda|cpu|line):? ?{N}"
    rf"|\b(?i:eta)\b:? *(?:{N} days?, )?{N}(?::{N})+"
)
_WORD = r"[^\W\d][\w/.@-]{0,200}+"
_NEXT_NAME = r"/?[A-Za-z_]\w*[=:]"
_NUMBER = rf"(?:[\w.]*[(\['\"] *)?−?{N}(?:(?={_NEXT_NAME})|(?:[^\s,;|=]|,(?={N}))*+)"
_PAIR = re.compile(
    rf"(?:(?<![\w/.@-])|(?<={N}/))(?P<name>{_WORD})(?:"
    rf"(?P<equals> ?=(?: ++(?![^\s=]{{0,200}}=))?| ++= ++)"
    rf"""(?P<exact>{N}(?={_NEXT_NAME})|"[^"]{{0,200}}"|(?:[^\s,;|=]|,(?={N}))*+)"""
    rf"|(?P<unit> ?\((?:[^():=]|\(\w*\)){{1,20}}\)| \[[\w/%]+\])?['\"]?"
    rf"(?:(?P<colon> *:\s*| += +)(?:(?P<number>{_NUMBER})|(?=(?P<text>[^\s,;|:]*+)(?!:)))"
    rf"|(?: is| of| was)?\s+(?P<bare>(?={N}|tensor\(){_NUMBER})))"
    rf"|(?<![\w/:.-])(?P<rate>{N}) ?(?P<per>[A-Za-z]+/(?:s|sec|second))\b(?![\w/:=]| {N})"
)
_LIST = re.compile(rf"[(\[]{N},")
_TABLE_ROW = re.compile(rf"^\s*[|│] +({_WORD}(?: {_WORD}){{0,3}}) +[|│] +({N}) *[|│]\s*$")
_SHARE = re.compile(rf"(?<=: ){N}/{N} \(({N}%)\)")  # 9900/10000 (99%)
_ECHO = re.compile(
    r"^\s*(?:\++ |export )|\bpython[\d.]* |\.py | --\w|\w\([^()]*$"
    r"|(?i:\b(?:args|arguments|config|configuration|cfg|settings|options|flags|hyper-?parameters|hparams)\b)"
)
_CLOSED = re.compile(r"\([^()]*\)")
_WORDS = re.compile(r"(?<![\w/.@-])[^\W\d_][^\W_]*(?![\w/.@-])")


class Spelled(NamedTuple):
    """A value that is not just one of the line's numbers."""

    template: str  # for str.format, given all of the line's numbers


@dataclass
class Record:
    """The pairs of a line that make one row."""

    phase: str
    label: str
    places: dict[str, int | Spelled] = field(default_factory=dict)
    loose: set[str] = field(default_factory=set)


class Layout(NamedTuple):
    rows: list[tuple[dict[str, int | Spelled], Wording]]
    is_bar: bool


class _Pair(NamedTuple):
    before: str  # the text since the last pair
    name: str
    sign: str  # "=", " = ", ":" or " "
    value: int | Spelled


@lru_cache(maxsize=2**14)
def layout(texts: tuple[str, ...], only_equals: bool) -> Layout:
    """`texts` are what stands before, between and after the numbers."""
    line = masked(texts).replace("'s ", " ")
    text, counts, heading = named_counts(
        _LOGGER.sub(" | ", _TABLE_ROW.sub(r"\1: \2", _SHARE.sub(r"\1", line)))
    )
    pairs = list(_pairs(text))
    names = metric_names(tuple(pair.name for pair in pairs))
    # In prose, any word may stand before a number.
    is_bar = bool(BAR.search(line))
    if not ((counts and not is_bar) or any(is_result(name) or name in COUNTERS for name in names)):
        pairs = [pair for pair in pairs if pair.sign != " "]
    if (heading is None or is_bar) and not any(isinstance(pair.value, int) for pair in pairs):
        counts = {}  # a bare fraction or bar may count anything
    if only_equals:
        pairs = [pair for pair in pairs if "=" in pair.sign or pair.name.lower() == "rank"]
    records = _records(pairs, counts)
    if counts and not records:
        records = [Record(*_described(text))]
    first = next((pair for pair in pairs if isinstance(pair.value, int)), None)
    lead = text[: text.find(chr(FIRST_SLOT + first.value))] if first and isinstance(first.value, int) else ""
    echo = bool(_ECHO.search(_CLOSED.sub("", lead))) or (len(pairs) == 1 and text.endswith(","))
    spaced = any(pair.sign == " = " for pair in pairs)
    rows = []
    for record in records:
        wording = Wording(
            record.phase, record.label, frozenset(record.loose), spaced, echo, bool(heading), True
        )
        rows.append(({**counts, **record.places}, wording))
    return Layout(rows, is_bar)


def _pairs(text: str) -> Iterator[_Pair]:
    end, after_number = 0, False
    for match in _PAIR.finditer(text):
        before, name = text[end : match.start()], match["name"] or match["per"]
        value = next(filter(None, match.group("exact", "number", "bare", "rate", "text")), "")
        if _LIST.match(text, match.end() - len(value)) and not (match["equals"] == "=" and "[" in value):
            value = A_LIST
        if match["equals"]:
            sign = "=" if match["equals"].startswith("=") else " = "
        elif match["rate"]:
            sign = " "
        else:
            sign = ":" if match["colon"] else " "
            if sign == " " and (name.lower() in FILLERS or (UNIT.fullmatch(name) and "/" not in name)):
                continue
            name = " ".join([*_more_of_name(before, after_number), name]) + (match["unit"] or "")
        if (
            match["text"] is None
            or not phase_of(name.partition(" ")[0])
            or is_result(metric_names((name,))[0])
        ):
            yield _Pair(before, name, sign, _place(value))
            end, after_number = match.end(), match["text"] is None


def _more_of_name(before: str, after_number: bool) -> list[str]:
    """The words before a name's last one, as in `elapsed time per iteration`."""
    found = re.search(r"(?:(?<![\w/.@-])[\w#][\w/.@-]*+ ){1,5}$", before[-200:])
    words = found[0].split() if found else []
    if (
        words
        and words == before.split()
        and (words[0].lower() in MISSING or (after_number and UNIT.fullmatch(words[0])))
    ):
        del words[0]  # it belongs to the value before
    fillers = [at for at, word in enumerate(words, 1) if word.lower() in FILLERS - {"step", "iter", "epoch"}]
    return words[max(fillers, default=0) :]


def _place(value: str) -> int | Spelled:
    slots = re.findall(N, value)
    if slots and plain(re.sub(N, "7", value)) == "7":
        return ord(slots[0]) - FIRST_SLOT
    template = value.replace("{", "{{").replace("}", "}}")
    return Spelled(re.sub(N, lambda slot: f"{{{ord(slot[0]) - FIRST_SLOT}}}", template))


def _records(pairs: list[_Pair], counts: dict[str, int]) -> list[Record]:
    """A new one starts where a name comes again, or the phase changes."""
    records: list[Record] = []
    for pair in pairs:
        phase, label = _described(pair.before)
        phase = phase or (phase_of(pair.name.partition(" ")[0]) if " " in pair.name else "")
        last = records[-1] if records else None
        name = pair.name
        while (
            last and name in last.places and "=" not in pair.sign and not (label or phase or name in counts)
        ):
            name += "_"  # a second value of that name
        if last is None or name in last.places or name in counts or phase not in ("", last.phase):
            shared = (
                {n: v for n, v in last.places.items() if n.lower() in ("rank", "instance")} if last else {}
            )
            records.append(last := Record(phase or (last.phase if last else ""), label, shared))
        elif not any(isinstance(place, int) for place in last.places.values()):
            last.label = label or last.label
        last.places[name] = pair.value
        if "=" not in pair.sign:
            last.loose.add(name)
    return records


def _described(text: str) -> tuple[str, str]:
    """The last phase that the text names, and its last other words."""
    words = _WORDS.findall(text)
    phases = [phase for word in words if (phase := phase_of(word))]
    return (phases or [""])[-1], " ".join([word.lower() for word in words if not phase_of(word)][-3:])
