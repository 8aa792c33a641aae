"""Tells from a crash's log whether the program would die the same way with any other arguments."""

from __future__ import annotations

import ast
import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from traingate.records.job import Stage

_TRACEBACK = "Traceback (most recent call last):"
_CANNOT_LOAD = (
    r"(?:ModuleNotFound|Import|Syntax|Indentation)Error: .*|No module named .*|can't open file .*"
    r"|error while loading shared libraries: .*|could not load the modules: .*"
)
_BRANCHES = (ast.If, ast.IfExp, ast.Match, ast.For, ast.While, ast.BoolOp)


def early_error(log: str, stage: Stage) -> tuple[str, bool] | None:
    """The error, and whether that is proven. A script around the program might choose another."""
    _, has_traceback, trace = re.sub(r"(?m)^\[rank\d+\]: ", "", log).rpartition(_TRACEBACK)
    if not has_traceback:
        found = re.search(_CANNOT_LOAD, trace.strip().rpartition("\n")[2])
        return (found[0][:300], False) if found else None
    frames = re.findall(r'(?m)^  File "(?!<frozen)(.+)", line (\d+), in (\S+)', trace)
    error = re.search(r"(?m)^\S.*", trace)
    words = stage["command"]
    called = {"<module>"}
    for path, line, function in frames:
        if not error or function not in called:
            return None
        try:
            tree = ast.parse(words[words.index("-c") + 1] if path == "<string>" else _read(path, stage))
        except (OSError, ValueError, SyntaxError, IndexError):
            found = re.match(_CANNOT_LOAD, error[0])
            return (found[0][:300], False) if found else None
        before = list(_reached(tree, int(line)))
        if any(_may_avoid(node, int(line)) for node in before):
            return None
        here = [node for node in before if getattr(node, "lineno", 0) == int(line)]
        raises = any(isinstance(node, ast.Raise) for node in here) and re.match(_CANNOT_LOAD, error[0])
        if raises or any(isinstance(node, (ast.Import, ast.ImportFrom)) for node in here):
            return error[0][:300], os.path.basename(words[0] if words else "").startswith("python")
        # A function that is chosen at run time, and not called by its name, might be another next time.
        called = {
            "<module>",
            *(ast.unparse(n.func).rpartition(".")[2] for n in here if isinstance(n, ast.Call)),
        }
    return None


def _read(path: str, stage: Stage) -> bytes:
    with open(os.path.join(stage["cwd"], path), "rb") as file:
        return file.read()


def _holds(node: ast.AST, line: int) -> bool:
    return getattr(node, "lineno", 0) <= line <= getattr(node, "end_lineno", 0)


def _reached(node: ast.AST, line: int) -> Iterator[ast.AST]:
    """The code that starts no later than the line, less the functions that the line is not in."""
    for child in ast.iter_child_nodes(node):
        is_other_function = isinstance(child, (ast.FunctionDef, ast.ClassDef)) and not _holds(child, line)
        if getattr(child, "lineno", 0) <= line and not is_other_function:
            yield child
            yield from _reached(child, line)


def _may_avoid(node: ast.AST, line: int) -> bool:
    """Whether this code could lead other arguments past the line, or make it find other modules."""
    if isinstance(node, ast.Call):
        return bool(re.match(r"sys\.path\..*(argv|args|environ|getenv)", ast.unparse(node)))
    if not isinstance(node, _BRANCHES) or ast.unparse(node).startswith("if __name__ == '__main__':"):
        return False
    return _holds(node, line) or bool(re.search(r"\breturn\b|[eE]xit\b|\.exec|sys\.path", ast.unparse(node)))
