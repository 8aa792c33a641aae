"""Only the pairs that an equals sign joins: `step=3 loss=0.25`."""

from traingate.extract.format import GENERIC
from traingate.extract.formats.pairs import Pairs


class KeyValue(Pairs):
    name = "key_value"
    keywords = ("=",)
    _precedence = GENERIC + 8
    _only_equals = True
