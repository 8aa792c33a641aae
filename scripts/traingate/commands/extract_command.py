r"""Print the metrics that a log or file holds, as CSV in file order: metric,step,rank,instance,value.

Use it to see what a suite's `metrics` will find, and under which names. With neither --format nor --pattern,
the format is detected. Standard error names it, and the count that was chosen as the step.

  traingate extract train.log
  traingate extract runs/tensorboard --name train_loss
  traingate extract train.log --name loss --pattern 'step (?P<step>\d+) loss (?P<value>\S+)'

Exit status: 0 if there are values, 1 if there are none, 2 if the file or the pattern cannot be used.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from traingate import plugins
from traingate.errors import UserError, did_you_mean
from traingate.extract.detect import samples
from traingate.extract.file import no_metrics, read_parts
from traingate.extract.inputs import event_files
from traingate.extract.listing import in_file_order
from traingate.extract.part import Part
from traingate.extract.suggest import suggestion
from traingate.extract.tracks import Found
from traingate.records.series import NO_STEP

_MAX_NOTES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="it may be gzipped, a folder of TensorBoard files, or - for standard input",
    )
    how = parser.add_mutually_exclusive_group()
    how.add_argument(
        "--format", metavar="F", help="a built-in format, such as pairs or megatron, or a plugin's"
    )
    how.add_argument(
        "--pattern",
        metavar="REGEX",
        help="a regular expression with the group value, and optionally step, instance and rank",
    )
    parser.add_argument("--name", help="the pattern's metric (default: value), or the only one to print")
    parser.add_argument(
        "--plugin",
        metavar="FILE",
        action="append",
        default=[],
        help="a Python file that adds a format, beside those of the settings",
    )


def main(arguments: argparse.Namespace) -> int:
    _load_plugins()
    plugins.load(map(os.path.realpath, arguments.plugin))
    path = Path(arguments.file)
    if arguments.file != "-" and not path.is_fifo():
        return _print(event_files(path) if path.is_dir() else [path], arguments)
    with tempfile.TemporaryDirectory() as folder:  # detection reads the beginning twice
        copy = Path(folder, "input")
        with open(0 if arguments.file == "-" else path, "rb") as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
        return _print([copy], arguments)


def _print(paths: list[Path], arguments: argparse.Namespace) -> int:
    if not paths:
        raise UserError(f"{arguments.file}: is a folder with no TensorBoard event files; name a file")
    parts = [Part(path) for path in paths]
    pattern = None if arguments.pattern is None else (arguments.name or "value", arguments.pattern)
    format, tracks, *_ = read_parts(parts, arguments.format, pattern)
    if not (format or pattern):
        raise UserError(no_metrics(parts[0]).replace(str(paths[0]), arguments.file, 1) + "; try --pattern")
    wanted = [track for track in tracks if arguments.name in (None, "", track.series["metric"])]
    shown = [track for track in wanted if len(track.order)]
    if not (arguments.format or pattern):
        print(f"format: {format}", file=sys.stderr)
    if shown:
        print(f"step: {_choice_of_step(shown)}", file=sys.stderr)
    sys.stdout.buffer.write(b"metric,step,rank,instance,value\n")
    sys.stdout.buffer.writelines(text.encode("utf-8", "replace") for text in in_file_order(shown))
    notes = {track.series["metric"]: track.series["problem"] for track in wanted if track.series["problem"]}
    for name, problem in list(notes.items())[:_MAX_NOTES]:
        print(f"traingate: {arguments.file}: {name} {problem}", file=sys.stderr)
    if shown:
        return 0
    names = {track.series["metric"] for track in tracks if len(track.order)}
    about = f" of {arguments.name!r}{did_you_mean(arguments.name, names)}" if arguments.name else ""
    hint = "" if names else suggestion(next(samples(parts[0])))
    print(f"traingate: {arguments.file}: found no values{about}" + f"; {hint}" * bool(hint), file=sys.stderr)
    return 1


def _choice_of_step(tracks: list[Found]) -> str:
    """The usual choice, then the others with their metrics."""
    choices: dict[str, list[str]] = {}
    for track in sorted(tracks, key=lambda track: -len(track.order)):
        choice = track.counted_by or ("none" if (track.series["steps"] == NO_STEP).all() else "the log's own")
        if length := track.series["per_epoch"]:
            choice = f"epoch and {track.counted_by or 'step'} together, at {length} an epoch"
        choices.setdefault(choice, []).append(track.series["metric"])
    usual, *others = choices
    names = {choice: list(dict.fromkeys(choices[choice])) for choice in others}
    return "; ".join(
        [usual, *(f"{c} for {', '.join(n[:5])}{', ...' * (len(n) > 5)}" for c, n in names.items())]
    )


def _load_plugins() -> None:
    """Those of the folder's settings. Reading these takes a while, so only where they name any."""
    settings = Path("config/config.yaml")
    if settings.is_file() and re.search(rb"(?m)^\W*plugins\W*:", settings.read_bytes().replace(b"\0", b"")):
        from traingate.config.load_settings import load_settings

        load_settings({})
