"""Hides secrets in whatever leaves a build's private files, and puts them back for a rerun."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote

from traingate.errors import UserError
from traingate.records.plan import Plan, SecretMark
from traingate.records.secrets import MASK, is_mixed, looks_random, named_secrets, secrets_in

T = TypeVar("T")

_REFERENCE = re.compile(r"\$\{?([A-Za-z_]\w*)\}?")
_SHORTEST_UNGIVEN = 8  # of a secret from the caller's environment, or one that only a log shows
_PIECE = 10  # A secret that was cut short is known by this much of either end.
# A summary's own words and names. They stay whatever a password happens to be, except among a user's keys.
_KEPT = {"verdict", "status", "kind", "news", "against", "phase", "id", "cases", "case", "name", "effect_of"}
_KEPT |= {"params", "axes", "pattern", "folder", "logs", "failed_log", "started", "judged", "counts"}
_KEPT |= {"metric", "baseline"}
_USERS_KEYS = ("settings", "derived", "overrides")


class Redactor:
    def __init__(self, given: object, marks: Iterable[SecretMark] = (), public: str = "") -> None:
        """Learns from what a user has given, and from the environment. Nothing in `public` is a secret."""
        self._public = f"{public} {MASK} traingate run"
        found = set(_Contents(given).secrets())
        references = {value for value in found if _REFERENCE.fullmatch(value) or "${" in value}
        self.given = {
            value for value in found - references if value not in self._public and MASK not in value
        }
        named = [os.environ.get(name, "") for value in references for name in _REFERENCE.findall(value)]
        inherited = [*named, *_in_environment(tuple(os.environ.items()))]
        self.inherited = {v for v in inherited if len(v) >= _SHORTEST_UNGIVEN and v not in self._public}
        self._marks = [mark for mark in marks if mark not in self.marks()]

    @classmethod
    def of_plan(cls, plan: Plan) -> "Redactor":
        names = [[suite["name"], suite["file"]] for suite in plan["suites"]]
        about = [plan["build"], plan["folder"], plan["site"], plan["tier"], plan["commit"], plan["ci"], names]
        return cls(plan, plan.get("secret_marks", []), json.dumps(about, ensure_ascii=False))

    def marks(self) -> list[SecretMark]:
        """So that a later call knows an inherited secret again, though no file holds it."""
        return [SecretMark(start=v[:2], length=len(v), digest=_digest(v)) for v in sorted(self.inherited)]

    def hide(self, data: T) -> T:
        """`data` itself where it holds no secret, and else a copy."""
        contents = _Contents(data)
        text = "\n".join(contents.texts)
        shown = {value for value in contents.secrets() if _is_sure(value) and value not in self._public}
        secrets = self.given | self.inherited | shown | set(self._marked(text))
        spellings = {spelling for secret in secrets for spelling in _spellings(secret)}
        present = [one for one in spellings if one[:_PIECE] in text or one[-_PIECE:] in text]
        return cast(T, _Masking(present).of(data, _KEPT)) if present else data

    def _marked(self, text: str) -> Iterator[str]:
        for mark in self._marks:
            for found in re.finditer(f"(?={re.escape(mark['start'])})", text):
                if _digest(value := text[found.start() : found.start() + mark["length"]]) == mark["digest"]:
                    yield value
                    break


def redacted(data: T) -> T:
    """For what has no plan, such as an error."""
    return Redactor(sys.argv).hide(data)


def refuse_secret_axes(plan: Plan) -> None:
    """An axis's values name cases, in folders and in the history, and so cannot be hidden."""
    axes = [(suite, axis, values) for suite in plan["suites"] for axis, values in suite["axes"].items()]
    if any(looks_random(str(value)) or "@" in str(value) for _, _, values in axes for value in values):
        secrets = [s for s in Redactor.of_plan(plan).given if _is_sure(s)]
        for suite, axis, values in axes:
            if any(secret in str(value) for secret in secrets for value in values):
                raise UserError(
                    f"{suite['file']}: matrix.{axis}: holds a secret, and an axis's values are published; "
                    "put the secret in `vars` or `run.env`"
                )


def restored(words: list[str], originals: list[str]) -> list[str]:
    """Each word that holds the mask, as the same word stood among `originals`.

    >>> restored(["--lr", "1", "--token", "REDACTED"], ["--key", "abcd", "--token", "efgh"])
    ['--lr', '1', '--token', 'efgh']
    """
    unused, result = list(pairwise(["", *originals])), [""]
    for word in words:
        if MASK in word:
            pattern = re.compile(".+".join(map(re.escape, word.split(MASK))), re.DOTALL)
            # A mask on its own would fit any word, so it goes by the flag before it.
            fits = [p for p in unused if pattern.fullmatch(p[1]) and (word != MASK or p[0] == result[-1])]
            if not fits:
                raise UserError(f"that build was given nothing like {word}")
            unused.remove(fits[0])
            word = fits[0][1]
        result.append(word)
    return result[1:]


class _Contents:
    """The distinct texts of nested data, and the values that stand under a key or after a flag."""

    def __init__(self, data: object) -> None:
        self.texts: set[str] = set()
        self._named: set[tuple[str, str]] = set()
        self._add("", data)

    def _add(self, name: str, data: object) -> None:
        if isinstance(data, str):
            self._named.add((name, data))
            self.texts.add(data)
        elif isinstance(data, dict):
            self.texts.update(map(str, data))
            for key, value in data.items():
                if value and key != "baseline":  # That holds megabytes of fingerprints.
                    self._add(str(key), value)
        elif isinstance(data, list | tuple):
            if data and isinstance(data[0], float):
                return
            before = ""
            for item in data:
                self._add(before or name, item)
                before = item if isinstance(item, str) and item[:1] == "-" and "=" not in item else ""
        elif isinstance(data, int) and 10**7 <= data < 10**100:
            self._add(name, str(data))

    def secrets(self) -> Iterator[str]:
        for name, value in self._named:
            yield from named_secrets(name, value)
        for text in self.texts:
            if flag := re.fullmatch(r"(--?[\w.-]+)=(.*)", text, re.DOTALL):
                yield from named_secrets(flag[1], flag[2])
            yield from secrets_in(text)


class _Masking:
    def __init__(self, secrets: list[str]) -> None:
        self._long = [secret for secret in secrets if len(secret) > _PIECE]
        short = sorted(set(secrets) - set(self._long), key=len, reverse=True)
        self._short = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, short)) or '(?!)'})(?![^\W_])")

    def of(self, data: Any, kept: set[str]) -> Any:
        if isinstance(data, dict):
            return {self._key(key): self._value(key, value, kept) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.of(item, kept) for item in data]
        if isinstance(data, int) and not kept and self._text(str(data)) == MASK:
            return MASK
        return self._text(data) if isinstance(data, str) else data

    def _key(self, key: Any) -> Any:
        """A log can make a metric's name of anything."""
        return self._text(key) if isinstance(key, str) and not re.fullmatch("[a-z_]+", key) else key

    def _value(self, key: Any, value: Any, kept: set[str]) -> Any:
        if key in kept and not (isinstance(value, list) and value and isinstance(value[0], dict)):
            return value
        return self.of(value, set() if key in _USERS_KEYS else kept)

    def _text(self, text: str) -> str:
        for secret in sorted(self._long, key=len, reverse=True):
            text = text.replace(secret, MASK)
        for secret in filter(looks_random, self._long):
            text = _without_start(_without_start(text, secret, MASK)[::-1], secret[::-1], MASK[::-1])[::-1]
        return self._short.sub(MASK, text)


@lru_cache(maxsize=1)
def _in_environment(variables: tuple[tuple[str, str], ...]) -> set[str]:
    return set(_Contents(dict(variables)).secrets())


def _without_start(text: str, secret: str, mask: str) -> str:
    if re.search(r"[/.:]|^[a-z_-]+$", piece := secret[:_PIECE]):  # Other words and addresses begin so too.
        return text
    while (at := text.find(piece)) >= 0:
        length = max(n for n in range(_PIECE, len(secret) + 1) if text.startswith(secret[:n], at))
        text = text[:at] + mask + text[at + length :]
    return text


def _is_sure(value: str) -> bool:
    """In output, "token: expired" names no secret."""
    return (
        is_mixed(value)
        and len(value) >= _SHORTEST_UNGIVEN
        and MASK not in value
        and not value.startswith("$")
    )


def _spellings(secret: str) -> set[str]:
    """As a URL, JSON, Python or a shell would write it, and each line of a long one."""
    escaped = [quote(secret, safe="", errors="replace"), unquote(secret), json.dumps(secret)[1:-1]]
    lines = [line.strip() for line in secret.splitlines() if looks_random(line)]
    return {secret, *escaped, repr(secret)[1:-1], secret.replace("'", "'\"'\"'"), *lines}


def _digest(value: str) -> str:
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()
