"""Compares how far a log has counted with the total that it prints, as in `step 3/100`."""

import math
import re
from dataclasses import dataclass, field
from itertools import pairwise

from traingate.extract.prefixes import split_prefix

_WHOLE = r"\d{1,3}(?:,\d{3})+|\d{1,18}"
_FRACTION = re.compile(rf"(?<![\w./:])(?:{_WHOLE}) ?(?:/|of|out of) *\d|:\d+/\d")
_COUNT = re.compile(
    r"(?:(?<![a-z])(?P<name>(?:global[_ ]?)?step|iter(?:ation)?|update|batch|episode|epoch|round)s?"
    r"(?:\(train\))?[\"']?[ :=#]*[\"'\[(]?|(?P<bar>%\|[^|]*\|)|^|[\[|]|(?<=\d):(?= )"
    r"|(?P<opening>\btrain(?:ing)?:?|(?<= )-(?= )|(?<=\d),(?= )))"
    rf" *(?P<count>{_WHOLE}) ?(?:/|of|out of) *(?P<total>{_WHOLE})(?![\w/%]|\.\d| ?[kmg]i?b\b)"
    r"(?!:? (?!done|finished|complete)[a-z]\D*$)",  # not the heading of a script's next task
    re.IGNORECASE,
)
_EPOCH = re.compile(r"epoch(?:\(train\))?[\s:=#\[\"']*(\d+)(?![\d.%])", re.IGNORECASE)
_NOT_TRAINING = re.compile(
    r"\b(?:val|valid\w*|test(?:ing)?|eval(?:uat\w+)?|predict\w*|sanity|best|warm-?up|resum\w+|(?:down)?load\w*"
    r"|sav(?:ed|ing)|micro)(?:\b(?![./])|_(?=step|iter|batch|epoch))",
    re.IGNORECASE,
)
_RESULT = re.compile(r"(?:loss|objective|reward|ppl|acc)[\w/]*\W{1,9}(?:\w+\()?(?:\d|nan)", re.IGNORECASE)
# Trainers with a limit on steps say so, and leave their epoch unfinished.
_LIMIT = re.compile(
    r"max\w*[ _-](?:step|iter|update|epoch).{0,40}reached"
    r"|(?:reached|>=).{0,9}max\w*[ _-](?:step|iter|update)",
    re.IGNORECASE,
)
_RECENT = 4000  # lines with a fraction


@dataclass
class Count:
    """The occurrences of one name with one total."""

    name: str  # empty for a bare fraction or a bar
    total: int
    is_bar: bool
    values: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    epochs: set[str] = field(default_factory=set)

    @property
    def _last_start(self) -> int:
        lowest, values = min(self.values), self.values
        return max((at for at in range(1, len(values)) if values[at] == lowest < values[at - 1]), default=0)

    @property
    def reached(self) -> int:
        return max(self.values[self._last_start :])

    @property
    def spans_epochs(self) -> bool:
        is_known = self.name.startswith("global") or (len(self.epochs) > 1 and self.name != "epoch")
        return is_known and not self._last_start

    def is_short(self, ranks: int, is_resumed: bool) -> bool:
        """Whether another line was due. One may count from 0, or be printed only now and then."""
        values, reached, start = self.values, self.reached, self._last_start
        is_inner = self.name != "epoch" and (self.is_bar or len(self.epochs) > 1)
        if is_inner and start and reached >= max(values[:start]):
            return False  # No epoch got further.
        gaps = [after - before for before, after in pairwise(values) if after > before][-4:]
        if self.is_bar:  # It is drawn by the clock, and once more at its end.
            return self.total - reached > (math.gcd(*values) if len(gaps) > 2 else 1)
        gap = max(gaps) * (1 if len(set(gaps[1:])) < 2 else 2) if gaps else max(reached, 1)
        if gap == values[0] == min(values) == 1 and not is_resumed:
            return reached < self.total
        if not self.name and gap > 1 and reached <= self.total / ranks <= reached + gap:
            return False  # One rank's rows, of those of all ranks.
        return self.total - reached > gap


def training_counts(lines: list[str]) -> list[Count]:
    """Those that count the log's last training, and not its evaluation or its loading."""
    counts: dict[tuple[str, int], Count] = {}
    epoch, cleared = "", -1
    candidates = [
        at for at, line in enumerate(lines) if ("/" in line or " of " in line) and _FRACTION.search(line)
    ]
    first = candidates[-_RECENT:][0] if candidates else len(lines)
    first, wanted, results = max(0, first - 5), set(candidates), []
    for at, line in enumerate(lines[first:], first):
        if line.isspace() and len(line) > 9:
            cleared = at
        if "oss" in line or at in wanted or len(lines) - at < 50:
            results += [at] * bool(_RESULT.search(line))
        if "poch" in line and (found := _EPOCH.search(line)):
            epoch = found[1]
        for match in _COUNT.finditer(line := split_prefix(line, None)[0]) if at in wanted else ():
            value, total = (int(match[group].replace(",", "")) for group in ("count", "total"))
            before = line[: match.start("count")]
            is_tally = match["opening"] and re.search("(?i)loss|acc|correct", before)
            if not (is_tally or _NOT_TRAINING.search(before)):
                name = (match["name"] or "").lower()
                count = counts.setdefault((name, total), Count(name, total, bool(match["bar"])))
                count.values.append(value)
                count.lines.append(at)
                count.epochs.update([epoch] * bool(epoch))
    found_counts = [count for count in counts.values() if _tells(count, results, cleared)]
    with_results = [
        count
        for count in found_counts
        if any(count.lines[0] <= at <= count.lines[-1] + 2 * bool(count.name) for at in results)
    ]
    found_counts = with_results or [
        count for count in found_counts if count.name not in ("", "batch", "round")
    ]
    latest = {count.name: count.lines[0] for count in found_counts}
    return [count for count in found_counts if count.lines[-1] >= latest[count.name]]


def _tells(count: Count, results: list[int], cleared: int) -> bool:
    if count.is_bar:
        return count.lines[-1] > cleared  # One that is wiped away is not drawn at its end.
    if len(set(count.values)) > 1 or count.name == "epoch":
        return True
    # A single 0 or 1 does not show how often the line is printed.
    is_last_word = not (count.epochs or (results and results[-1] > count.lines[-1]))
    return bool(count.name) and (count.values[0] > 1 or is_last_word)


def short_count(counts: list[Count], lines: list[str], ranks: int, is_resumed: bool) -> Count | None:
    short = [count for count in counts if count.is_short(ranks, is_resumed)]
    whole = [count for count in counts if count not in short]
    if any(count.spans_epochs for count in whole) or (short and any(map(_LIMIT.search, lines[-50:]))):
        return None
    if any(count.name not in ("", "epoch") for count in whole):  # The loop was left at its own limit.
        short = [count for count in short if count.name]
    return short[0] if short else None
