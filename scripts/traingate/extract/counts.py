"""Finds where a line counts steps and epochs: `step=3`, `Epoch [1/9]`, `[0][ 10/500]`, a progress bar."""

import re

from traingate.extract.masking import FIRST_SLOT, Composed, N, Place
from traingate.extract.rows import PER_EPOCH, UNNAMED, metric_names
from traingate.extract.words import EPOCHS, STEPS

BAR = re.compile(
    rf"(?:{N}%(?:\|[^|]*\|)? *(?={N}/)|(?={N}it \[))({N})(?:/({N})|it)"
    rf" \[(?:{N}|[:<?])+(?:, *[^,\]]*/[^,\]]*)?"
)
_SPELLINGS = "|".join(
    name.replace("_", "[_/]" if "train" in name else "[_ /]")
    for name in (*STEPS, *EPOCHS, "batch", "it", "update")
)
_NAMED = re.compile(
    rf"(?:(?<![\w/.@-])|(?<={N}/))"
    r"(?P<lead>(?i:per|max|total|every|each|best|last|num|number of|warmup|start) )?"
    rf"(?P<name>(?i:{_SPELLINGS}))(?:\((?P<phase>\w+)\))?['\"]?(?P<sign> *[:=#]?\s*['\"\[(]? *)"
    rf"(?P<count>{N})(?P<times>[kKM]\b)?(?: ?(?:/|of) *(?P<total>{N})(?:[kKM]\b)?"
    rf"|(?<=\[{N}), ?(?P<within>{N})\])?(?![:%]{N}|%)(?:/(?=[A-Za-z]))?"
)
_SUFFIXED = re.compile(rf"({N})(epoch|batch)\b:?")
_AFTER = re.compile(rf"(?i:after) ({N}) (?i:steps|iterations|updates|batches)\b")
# One that follows a percentage is its tally.
_FRACTION = re.compile(rf"(?:^|(?<!%)(?<!%.)(?<!%..)[\[(]|\|)\s*({N}) ?/ *({N})(?!/)")
# A fraction also counts where only a logger's prefix, a phase or the epoch stands before it.
_OPENING = re.compile(
    rf"(?:[\s|,:\[\]-]|{N}(?::{N})++(?:,{N})?|[\w.]++ - "
    r"|(?i:train|val|test|eval|progress)(?i:ing|id\w*|uat\w+)?\b)*+"
    rf"(({N}) ?/ *({N}))(?![/%]| {N}:)"
)
_PHASE_EPOCH = re.compile(rf"\b(Train|Test|Eval|Val\w*):? +({N})(?= \[ *{N}/)")  # Train: 3 [ 50/1251
# A line's first numbers: "[1,  2000] loss", "[10] loss", "10 loss"
_LEADING = re.compile(rf"^\s*\[({N}), *({N})\] |^[\s|]*\[({N})\]\s+(?=[A-Za-z])|^({N}):?\s+(?=[A-Za-z])")


def named_counts(line: str) -> tuple[str, dict[str, Place], bool | None]:
    """The masked line less its counts, their numbers by name, and whether it could be a heading.

    That is None if the line names no count.
    """
    counts: dict[str, Place] = {}
    totals: dict[str, int] = {}
    heading: bool | None = None

    def add(name: str, count: str, total: str | None = None) -> str:
        counts[name] = ord(count) - FIRST_SLOT
        if total and metric_names((name,))[0] not in EPOCHS:
            totals[name] = ord(total) - FIRST_SLOT
        return " | "

    def named(match: re.Match[str]) -> str:
        nonlocal heading
        if match["lead"] or match["name"] in counts:
            return match[0]
        heading = heading or bool(match["total"]) or not match["sign"].strip()
        if match["within"]:  # step: [1, 200]
            return add("epoch", match["count"]) + add("step", match["within"])
        rest = f" | {match['phase'] or ''}" + add(match["name"], match["count"], match["total"])
        if match["times"]:  # step 12K
            counts[match["name"]] = Composed(
                f"{{{counts[match['name']]}}}e{6 if match['times'] == 'M' else 3}"
            )
        return rest

    def has(*names: str) -> bool:
        return not set(names).isdisjoint(metric_names(tuple(counts)))

    bar = BAR.search(line)
    heading = bool(_FRACTION.fullmatch(line.rstrip(":]) "))) or None
    line = _NAMED.sub(named, _SUFFIXED.sub(r" | \2 \1 | ", BAR.sub(" | ", line)))
    if not has(*EPOCHS) and (match := _PHASE_EPOCH.search(line)):
        line = line.replace(match[0], match[1] + add("epoch", match[2]))
    if not has(*STEPS, "batch", "it"):
        fractions = list(_FRACTION.finditer(line))[:2]
        if len(fractions) == 2 and not has(*EPOCHS):
            line = line.replace(fractions[0][0], add("epoch", fractions.pop(0)[1]))
        if fractions:
            line = line.replace(fractions[0][0], add("step", *fractions[0].groups()))
        elif bar:
            add("step", *bar.groups())
        elif match := _OPENING.match(line):
            line = line.replace(match[1], add("step", match[2], match[3]))
        elif match := _AFTER.search(line):
            line = line.replace(match[0], add("step", match[1]))
        elif not counts and (match := _LEADING.match(line)):
            if match[1]:
                add("epoch", match[1])
            line = (
                add("step" if match[1] else UNNAMED, match[2] or match[3] or match[4]) + line[match.end() :]
            )
    if len(totals) == 1 and has(*EPOCHS):
        counts[PER_EPOCH] = totals.popitem()[1]
    return line, counts, heading
