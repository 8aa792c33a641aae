"""Which values are secrets: by the name that they are given under, by their place in a URL, or by shape."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

MASK = "REDACTED"

_HINT = re.compile(r"token|secret|pass|pwd|key|auth|cred|cookie|sig|hook|login|jwt|pat(?![a-z])")
_PASSWORD = re.compile(
    r"secret|passw(or)?d|passphrase|_pwd_$|._pass_$"
    r"|(api|access|private|account|licen[sc]e|subscription|auth|app|client|encryption|signing)_?key_"
)
_TOKEN = re.compile(r"token_(\d+_)?$|_(authorization|cookie|pat|jwt|credentials?)_$")
_MAYBE = re.compile(r"(token|key|auth|credentials?|sig|signature|webhook|login)_")
# A language model's tokens, and names that speak about a secret without holding it.
_HARMLESS = re.compile(
    r"_(pad|eos|bos|eod|eot|unk|mask|sep|cls|stop|start|end|special|image|first|last|next|max|min|num|n|per)"
    r"_token_|_(file|path|dir|name|ids?|type|len|length|size|sock|env|var|provider|method|column|field)_$"
    r"|_(forward|backward|first|second|single|one|two|multi)_pass_"
)
_SWITCH = re.compile(r"(?i)true|false|none|null|auto|default|disabled?|enabled?|required|optional")
_NUMBER = re.compile(r"[-+]?(\d{1,7}|\d*\.\d*(e[-+]?\d+)?[a-z]{0,2}|\d+e[-+]?\d+)")
_CREDENTIAL = re.compile(r"[\w.~+/=:;%!@#$^&*-]+")
_RANDOM = re.compile(
    r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{12,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-"
)

_ASSIGNED = re.compile(
    r"""(?<![\w.-])(?=(?P<name>[\w.-]{3,80}+)\\?["']?(?P<mark>\s?[:=]\s*| +)"""
    r"""(?:\\?"(?P<double>[^"\n]*?)\\?"|'(?P<single>[^'\n]*)'"""
    r"""|(?P<bare>(?:(?:Bearer|Basic|[Tt]oken) )?[^\s"'&,;)}\]\\]+)))"""
)
_SCHEME = re.compile(r"(?i)^(bearer|basic|token) +")
_IN_URL = re.compile(r"://(?P<user>[^\s/@:]*)(?::(?P<password>[^\s/]*))?@")
_SHAPED = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{30,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|sk-[\w-]{30,}"
    r"|xox[abprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]+)"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+|(?<=Bearer )(?=\S*\d)[\w.~+/=-]{8,}"
    r"|(?<= PRIVATE KEY-----)[\w\s+/=]+"
)
_SHAPE_HINTS = (
    "hf_",
    "gh",
    "github_",
    "glpat",
    "sk-",
    "xox",
    "KIA",
    "SIA",
    "eyJ",
    "hooks.",
    "Bearer",
    "PRIV",
)


@lru_cache(maxsize=4096)
def kind_of(name: str) -> Literal["password", "token", "maybe", ""]:
    """
    >>> [kind_of(name) for name in ("PGPASSWORD", "--hubToken", "--sort-key", "--max_tokens", "--eos_token")]
    ['password', 'token', 'maybe', '', '']
    """
    if not _HINT.search(name.lower()):
        return ""
    words = "_" + "".join(
        f"{word.lower()}_" for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)
    )
    if _HARMLESS.search(words) or words == "_pwd_":
        return ""
    if _PASSWORD.search(words):
        return "password"
    if _TOKEN.search(words) or (name.rpartition(".")[2].isupper() and re.search("_token_|_key_$", words)):
        return "token"
    return "maybe" if _MAYBE.search(words) else ""


def looks_random(value: str) -> bool:
    return bool(_RANDOM.search(value))


def is_mixed(value: str) -> bool:
    """Of letters and digits, or of both cases and longer than a word."""
    return bool(re.search("[A-Za-z]", value) and re.search(r"\d|^(?=\S{20}).*[a-z][A-Z]", value))


def named_secrets(name: str, value: str) -> Iterator[str]:
    """Of a variable, a key or a flag with its value. A reference such as $TOKEN is given as it stands."""
    if name in ("-u", "--user") and ":" in value:
        name, value = "password", value.partition(":")[2]
    if not (kind := kind_of(name)):
        return
    value = _SCHEME.sub("", value.strip())
    if (
        len(value) < 4
        or value.startswith(("--", "{{"))
        or _SWITCH.fullmatch(value)
        or _NUMBER.fullmatch(value)
    ):
        return
    if (
        kind == "password"
        or (kind == "token" and (value.startswith("$") or _CREDENTIAL.fullmatch(value)))
        or (looks_random(value) and not value.startswith(("/", ".", "~")) and " " not in value)
    ):
        yield value


def secrets_in(text: str) -> Iterator[str]:
    """
    >>> list(secrets_in("get https://me:pw12@host/x?sig=0a1b2c3d4e5f --token abcd --tokenizer gpt2"))
    ['pw12', '0a1b2c3d4e5f', 'abcd']
    """
    if "://" in text:
        for found in _IN_URL.finditer(text):
            yield from named_secrets("password", found["password"] or "")
            yield from named_secrets("key" if found["password"] else "login", found["user"])
    if any(hint in text for hint in _SHAPE_HINTS):
        yield from (found[0].strip() for found in _SHAPED.finditer(text))
    if _HINT.search(text.lower()):
        for found in _ASSIGNED.finditer(text):
            name, mark, bare = found["name"], found["mark"], found["bare"] or ""
            is_flag = name.startswith("-") or name == "login"
            # Prose and code put colons and spaced equals signs between ordinary words.
            is_header = _SCHEME.match(bare) or text == name + mark + bare
            if is_flag or mark == "=" or (mark.strip() and (not bare or is_mixed(bare) or is_header)):
                yield from named_secrets(name, found["double"] or found["single"] or bare)
