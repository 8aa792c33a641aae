"""Measures of a model among what the trainer prints. No other text is kept."""

from __future__ import annotations

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NUMBER = re.compile(r"(?<![\w@./-])-?\d+(?:\.(\d+))?(?:[eE]([-+]?\d+))?(?![\w:-]|\.\d)")
_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])")
_MEASURES = re.compile(
    r"\w*loss(es)?|acc(uracy)?\d*|top\d*|err(or)?\d*|correct|ppl|perplexity|bp[bcd]|nll|elbo|f1|prec(ision)?\d*"
    r"|recall|auc|auroc|map|iou|dice|r?mse|mae|r2|psnr|ssim|bleu|rouge\w*|wer|cer|mrr|ndcg|score|metric"
)
_OTHERS = re.compile(
    r"train\w*|best|m(in|ax)\w*|lowest|highest|last|prev\w*|from|time|scale|weight|batch|running"
)
_LONGEST = 40  # of a label


def measures_in(text: str) -> list[list[str | float]]:
    """Each with its line's first word, its label, its value, and one unit of its last digit.

    >>> measures_in("step=4 loss=1.25 lr=1e-3 test_loss=0.5 eval time 3.1")
    [['step', 'loss', 1.25, 0.01], ['step', 'test_loss', 0.5, 0.1]]
    >>> measures_in(" * Acc@1 71.250 best_acc 3"), measures_in("{'eval_f1': '2.5e-03'}")
    ([['Acc', 'Acc@1', 71.25, 0.001]], [['eval', 'eval_f1', 0.0025, 0.0001]])
    """
    found: list[list[str | float]] = []
    for line in _COLOUR.sub("", text).splitlines():
        start, opening = 0, next(iter(_WORD.findall(line[:200])), "")
        for number in _NUMBER.finditer(line[:2000]):
            before = re.sub(r"tensor\($|np\.float\d+\($", "", line[start : number.start()])
            label = " ".join(re.findall(r"[A-Za-z][\w@/.-]*", re.split(r"[,;|]", before)[-1])[-3:])[
                -_LONGEST:
            ]
            start = number.end()
            if is_measure(label):
                unit = float(f"1e{int(number[2] or 0) - len(number[1] or '')}")
                found.append([opening, label, float(number[0]), unit])
    return found


def is_measure(label: str) -> bool:
    words = [word.lower() for word in _WORD.findall(label)]
    return any(map(_MEASURES.fullmatch, words)) and not any(map(_OTHERS.fullmatch, words))
