"""A format of one's own, for lines such as `<12> residual ~ 0.5`."""

import re

from traingate import Format


class Solver(Format):
    name = "solver"
    signature = r"^<\d+> residual"  # optional: with it, the format is detected

    def read_line(self, line):
        if found := re.match(r"<(\d+)> residual ~ (\S+)", line):
            yield {"step": found[1], "residual": found[2]}
