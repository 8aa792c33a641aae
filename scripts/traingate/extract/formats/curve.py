"""Lines of a step and a value with no header, as torchtitan stores the losses of its tests."""

import re

from traingate.extract.format import GENERIC, Format, Rows
from traingate.records.numbers import NUMBER

_POINT = rf"[ \t]*(\d+)(?:[ \t]+|,[ \t]*)({NUMBER})[ \t\r]*"


class BareCurve(Format):
    name = "curve"
    signature = rf"\A(?![\s\S]*^(?!{_POINT}$|#|\s*$))"  # no other line is in the file
    _precedence = GENERIC + 3

    def read_line(self, line: str) -> Rows:
        if point := re.fullmatch(_POINT, line):
            yield {"step": point[1], "value": point[2]}
