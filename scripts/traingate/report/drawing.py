"""Matplotlib figures as bare inline SVG.

Only geometry and numbers pass through Matplotlib. An artist's `gid` becomes its CSS class, so the
page's style sheet colours it for light, dark and print; titles and legends are HTML.
"""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from xml.etree import ElementTree

import matplotlib.style
import numpy as np
from markupsafe import Markup, escape
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from traingate.records.summary import Curve, Line, Trend

_WIDTH, _LEFT, _RIGHT, _BOTTOM = 420, 56, 12, 22  # points
_CLASS = "class:"
_STYLE = {"svg.fonttype": "none", "font.size": 11, "axes.xmargin": 0.02, "axes.ymargin": 0.08}


@contextmanager
def _own_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]):
        yield


@_own_style()
def comparison(curve: Curve, first_bad: int | None, style: str) -> Markup:
    figure = _figure(270)
    above, below = _panel(figure, 124, 136), _panel(figure, _BOTTOM, 80)
    steps, values, reference = curve["steps"], _numbers(curve["values"]), _numbers(curve["reference"])
    allowed, difference = _numbers(curve["allowed"]), values - reference
    _plot(above, steps, reference, "reference")
    _plot(above, steps, values, style)
    _band(below, steps, -allowed, allowed)
    _plot(below, steps, difference, style)
    band, largest = (float(np.nanmax(np.abs(part), initial=0)) for part in (allowed, difference))
    too_thin = 0 < 20 * band < largest < 1e12 * band
    if too_thin:
        below.set_yscale("symlog", linthresh=band, linscale=np.log10(largest / band) / 2)
        ends = [np.nanmin(difference), np.nanmax(difference)]
        below.set_yticks([-band, band, *(end for end in ends if abs(end) > band**0.3 * largest**0.7)])
        below.minorticks_off()
        below.yaxis.set_major_formatter(lambda value, _: _tick(value, 2))
    for panel in (above, below):
        if first_bad is not None:
            panel.axvline(first_bad, gid=_CLASS + "mark")
    above.set_xlim(below.get_xlim())
    above.set_xticks([])
    _text(figure, _LEFT, 107, "difference, logarithmic outside the band" if too_thin else "difference")
    return _svg(figure)


@_own_style()
def overlay(lines: Sequence[Line], styles: Sequence[str]) -> Markup:
    figure = _figure(200)
    panel = _panel(figure, _BOTTOM, 168)
    for line, style in reversed(list(zip(lines, styles, strict=True))):
        _plot(panel, line["steps"], _numbers(line["values"]), style)
    return _svg(figure)


@_own_style()
def history(trend: Trend) -> Markup:
    figure = _figure(200)
    panel = _panel(figure, _BOTTOM, 168)
    ago = np.arange(1 - len(trend["values"]), 1)
    _plot(panel, ago, _numbers(trend["values"]), "k0", dots=40)
    edges = [ago[0], *(ago[0] + change["index"] - 0.5 for change in trend["changes"]), 0]
    levels = [trend["changes"][0]["before"], *(change["after"] for change in trend["changes"])]
    for place, level in enumerate(_numbers(levels)):
        _plot(panel, edges[place : place + 2], np.array([level, level]), "reference", dots=0)
    for edge, change in zip(edges[1:], trend["changes"], strict=False):
        panel.axvline(edge, gid=_CLASS + ("mark suspect" if change["suspect"] else "mark"))
    names = [name if len(name) <= 22 else f"{name[:10]}…{name[-11:]}" for name in trend["builds"]]
    room = (_WIDTH - _LEFT - _RIGHT) // (7 * max(map(len, names)) + 12)
    stride = -(-len(names) // room)
    first = trend["changes"][-1]["index"] % stride  # so that the latest change has its build's name
    # Matplotlib would read a name's dollar signs as mathematics, and may lack its letters.
    plain = [re.sub(r"[^ -~…]|\$", "?", name) for name in names]
    panel.set_xticks(ago[first::stride], plain[first::stride])
    return _svg(figure)


@_own_style()
def scaling(by_ranks: dict[int, list[float]]) -> Markup:
    figure = _figure(200)
    panel = _panel(figure, _BOTTOM, 168)
    ranks = sorted(by_ranks)
    low, middle, high = np.array([np.percentile(_numbers(by_ranks[n]), [0, 50, 100]) for n in ranks]).T
    _band(panel, ranks, low, high)
    _plot(panel, ranks, middle, "k0", dots=40)
    panel.update_datalim([(ranks[0], 0)])
    if ranks[-1] > 8 * ranks[0] > 0:
        panel.set_xscale("log", base=2)
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.minorticks_off()
    return _svg(figure)


def _numbers(values: Sequence[float | None]) -> NDArray[np.float64]:
    # Matplotlib's own arithmetic overflows near the largest floats, where a diverging loss ends up.
    return np.clip(np.array(values, dtype=np.float64), -1e100, 1e100)


def _figure(height: int) -> Figure:
    return Figure(figsize=(_WIDTH / 72, height / 72), dpi=72, frameon=False)


def _panel(figure: Figure, bottom: int, height: int) -> Axes:
    whole = figure.get_figheight() * 72
    box = (_LEFT / _WIDTH, bottom / whole, 1 - (_LEFT + _RIGHT) / _WIDTH, height / whole)
    panel = figure.add_axes(box, frameon=False)
    panel.tick_params(bottom=False, left=False, length=0, pad=6)
    panel.grid(axis="y")
    panel.set_axisbelow(True)
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    panel.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    panel.xaxis.set_major_formatter(lambda value, _: _tick(value, 7))
    panel.yaxis.set_major_formatter(lambda value, _: _tick(value, 6))
    return panel


def _tick(value: float, digits: int) -> str:
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value + 0:.{digits}g}").replace("-", "−")


def _text(figure: Figure, x: int, y: int, words: str) -> None:
    figure.text(x / _WIDTH, y / (figure.get_figheight() * 72), words)


def _plot(panel: Axes, x: ArrayLike, y: NDArray[np.float64], style: str, dots: int = 12) -> None:
    """A value with no finite neighbour makes no line, so it gets a dot; so do all of a short series."""
    finite = np.pad(np.isfinite(y), 1)
    dotted = finite[1:-1] & ((len(y) <= dots) | ~(finite[:-2] | finite[2:]))
    panel.plot(x, y, marker="o" if dotted.any() else "", markevery=list(dotted), gid=_CLASS + style)


def _band(panel: Axes, x: ArrayLike, low: NDArray[np.float64], high: NDArray[np.float64]) -> None:
    known = np.isfinite(low) & np.isfinite(high)
    if known.any():
        along = np.asarray(x)[known]
        panel.fill(np.r_[along, along[::-1]], np.r_[low[known], high[known][::-1]], gid=_CLASS + "band")


def _svg(figure: Figure) -> Markup:
    drawn = io.StringIO()
    figure.savefig(drawn, format="svg")
    root = ElementTree.fromstring(drawn.getvalue())
    return Markup(
        f'<svg viewBox="{root.get("viewBox")}" aria-hidden="true">{"".join(_shapes(root, "grid"))}</svg>'
    )


def _shapes(parent: ElementTree.Element, style: str) -> Iterator[str]:
    for node in parent:
        tag, name = node.tag.rpartition("}")[2], node.get("id", "")
        if tag == "g":
            yield from _shapes(node, name.removeprefix(_CLASS) if name.startswith(_CLASS) else style)
        elif tag == "path" and node.get("d"):
            yield f'<path class="{style}" d="{_rounded(node.attrib["d"])}"/>'
        elif tag == "use":
            x, y = _rounded(node.attrib["x"]), _rounded(node.attrib["y"])
            yield f'<circle class="{style}" cx="{x}" cy="{y}" r="2.4"/>'
        elif tag == "text":
            x, y = _rounded(node.attrib["x"]), _rounded(node.attrib["y"])
            anchor = re.search(r"text-anchor: (\w+)", node.get("style", ""))
            side = anchor[1] if anchor else "start"
            yield f'<text x="{x}" y="{y}" text-anchor="{side}">{escape(node.text)}</text>'


def _rounded(path: str) -> str:
    return re.sub(r"\s*([MLz])\s*", r"\1", re.sub(r"(\.\d)\d+", r"\1", path)).strip()
