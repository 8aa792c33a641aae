"""Finds the pairs of a name and a value in a masked line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from traingate.extract.masking import FIRST_SLOT, Composed, N, Place
from traingate.extract.rows import A_LIST, metric_names
from traingate.extract.words import FILLERS, UNIT, is_result, phase_of
from traingate.records.cells import MISSING
from traingate.records.numbers import number_in

# What loggers put around a message: levels, dates, places in the source, process numbers, addresses.
_LOGGER = re.compile(
    r"^[IWEF]\d{4} [^\]]*\]|(?:^(?:(?!=|(?i:rank|step|epoch|iter|loss|val|test)).){0,200}?)?"
    r"\b(?:INFO|DEBUG|WARN(?:ING)?|ERROR|CRITICAL|SUCCESS)\b(?! ?=)"
    r"(?::(?:root:|__main__:|[\w.]+:(?=[^\W\d]|\[)))?"
    rf"|(?<![\w=]){N}[-/]{N}[-/]{N}|(?<![\w/.-])[\w/.-]{{1,200}}\.(?:py|cc?|[ch]pp|h|cu|go)\s*:\s*(?:{N}(?!/))?"
    rf"|(?<![\w.])[\w.]++:[\w<>]+:{N} +- |(?<=\[)\w++\.[\w.]++:{N}(?=\]|, rank)"
    rf"|\([^()]*\bpid={N}[^()]*\)|\b\w++://\S*|\b(?:cuda|cpu|line):? ?{N}"
    rf"|\b(?i:eta)\b:? *(?:{N} days?, )?{N}(?::{N})+"
)
_WORD = r"[^\W\d][\w/.@-]{0,200}+"
_NEXT_NAME = r"/?[A-Za-z_]\w*[=:]"
_NUMBER = rf"(?:[\w.]*[(\['\"] *)?−?{N}(?:(?={_NEXT_NAME})|(?:[^\s,;|=]|,(?={N}))*+)"
_NO_NUMBER = r"(?P<no_number>\*\*+|None\b|null\b)"
_PAIR = re.compile(
    rf"(?:(?<![\w/.@-])|(?<={N}/))(?P<name>{_WORD})(?:"
    rf"(?P<equals> ?=(?: ++(?![^\s=]{{0,200}}=))?| ++= ++)"
    rf"""(?P<exact>{N}(?={_NEXT_NAME})|"[^"]{{0,200}}"|(?:[^\s,;|=]|,(?={N}))*+)"""
    rf"|(?P<unit> ?\((?:[^():=]|\(\w*\)){{1,20}}\)| \[[\w/%]+\])?['\"]?"
    rf"(?:(?P<colon> *:\s*| += +)(?:(?P<number>{_NUMBER})|(?=(?P<text>[^\s,;|:]*+)(?!:)))"
    rf"|(?: is| of| was)?\s+(?P<bare>(?={N}|tensor\(){_NUMBER}|{_NO_NUMBER})))"
    rf"|(?<![\w/:.-])(?P<rate>{N}) ?(?P<per>[A-Za-z]+/(?:s|sec|second))\b(?![\w/:=]| {N})"
)
_LIST = re.compile(rf"[(\[]{N},")
_TABLE_ROW = re.compile(rf"^\s*[|│] +({_WORD}(?: {_WORD}){{0,3}}) +[|│] +({N}) *[|│]\s*$")
_JOINT = re.compile(rf"，|(?<={N})-(?=[A-Za-z_]\w*:)")
_SHARE = re.compile(rf"(?<=: ){N}/{N} \(({N}%)\)")  # 9900/10000 (99%)
_TALLY = re.compile(rf"(?<=: ){N} (?:iterations|steps|updates|batches|epochs) in (?={N})")  # 50 steps in 3 s


class NamedValue(NamedTuple):
    before: str  # the text since the last pair
    name: str
    sign: str  # "=", " = ", ":" or " "
    value: Place


def tidied(line: str) -> str:
    """Less what loggers add, and with rarer spellings turned into usual ones."""
    line = _JOINT.sub(" | ", line.replace("'s ", " ").replace("：", ":"))
    line = _TABLE_ROW.sub(r"\1: \2", _SHARE.sub(r"\1", _TALLY.sub("| ", line)))
    return _LOGGER.sub(" | ", line)


def pairs_in(text: str) -> Iterator[NamedValue]:
    end, after_number = 0, False
    for match in _PAIR.finditer(text):
        before, name = text[end : match.start()], match["name"] or match["per"]
        value = next(filter(None, match.group("exact", "number", "bare", "rate", "text")), "")
        if _LIST.match(text, match.end() - len(value)) and not (match["equals"] == "=" and "[" in value):
            value = A_LIST
        if match["no_number"] and not is_result(name.lower()):
            continue
        if match["equals"]:
            sign = "=" if match["equals"].startswith("=") else " = "
        elif match["rate"]:
            sign = " "
        else:
            sign = ":" if match["colon"] else " "
            if sign == " " and (name.lower() in FILLERS or (UNIT.fullmatch(name) and "/" not in name)):
                continue
            name = " ".join([*_more_of_name(before, after_number), name]).removesuffix(" is")
            name += match["unit"] or ""
        is_title = match["text"] is not None and phase_of(name.partition(" ")[0])  # as in "Test set: ..."
        if not is_title or is_result(metric_names((name,))[0]):
            yield NamedValue(before, name, sign, _place(value))
            end, after_number = match.end(), match["text"] is None


def _more_of_name(before: str, after_number: bool) -> list[str]:
    """The words before a name's last one, as in `elapsed time per iteration`."""
    found = re.search(r"(?:(?<![\w/.@-])[\w#][\w/.@-]*+ ){1,5}$", before[-200:])
    words = found[0].split() if found else []
    first = words[0] if words and words == before.split() else "?"
    if first.lower() in MISSING or (after_number and UNIT.fullmatch(first)):
        del words[0]  # it belongs to the value before
    fillers = [at for at, word in enumerate(words, 1) if word.lower() in FILLERS - {"step", "iter", "epoch"}]
    return words[max(fillers, default=0) :]


def _place(value: str) -> Place:
    slots = re.findall(N, value)
    if slots and number_in(re.sub(N, "7", value)) == "7":
        return ord(slots[0]) - FIRST_SLOT
    template = value.replace("{", "{{").replace("}", "}}")
    return Composed(re.sub(N, lambda slot: f"{{{ord(slot[0]) - FIRST_SLOT}}}", template))
