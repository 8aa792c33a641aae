"""Guesses the kind of cause from which checks failed and where they first diverged.

A hint reads "cause: evidence". It uses these values of a case where it has them, as a battery's cases do:
`accumulation`, `uneven_shards`, `epoch_steps` and `resume_step`.
"""

from collections import defaultdict

from traingate.checks.symptoms import Symptoms, Topic, topic
from traingate.records.summary import CheckResult, SuiteResult

HANG = "hang: a rank may be waiting in an exchange that the others never enter, as with unequal batch counts"
UNREPEATABLE = (
    "nondeterminism: a repeat differs, so look for an unseeded generator or a varying order of sums"
)
PRECISION = "precision: the difference stays small, as with a half-precision sum or too few printed digits"
BY_TOPIC: dict[Topic, str] = {
    "memory": "memory leak: something may be kept from every step",
    "time": "slow steps: look for added communication, waiting or work that piles up",
    "reductions": "extra communication: gradients may be exchanged for every micro-batch",
}
BATTERY_AXES = ("num_ranks", "accumulation", "run_steps", "repeat")
ROUNDING = 3e-3  # Half precision leaves errors below this share of the value; logic errors leave more.


def add_hints(suites: list[SuiteResult]) -> None:
    related: dict[object, list[Symptoms]] = defaultdict(list)
    for suite in suites:
        for case in Symptoms.of_cases(suite):
            setup = frozenset(item for item in case.params.items() if item[0] not in BATTERY_AXES)
            related[suite["file"], setup].append(case)
    for cases in related.values():
        _explain(cases)


def _explain(cases: list[Symptoms]) -> None:
    """These cases run one trainer with one set of options, so a plain difference in one explains the rest."""
    plain = next(filter(None, (_training(case) for case in cases if case.failed("loss", "gradient"))), None)
    unrepeatable = any(case.failed("repeat") for case in cases)
    for case in cases:
        if unrepeatable:
            training: str | None = UNREPEATABLE
        elif case.failed("loss", "gradient"):
            training = _training(case)
        else:
            training = plain or _resume(case) or _ranks(case) or _evaluation(case)
        for check in case.checks:
            if hint := _hint(check, case, training):
                check["hint"] = hint


def _hint(check: CheckResult, case: Symptoms, training: str | None) -> str | None:
    if check["verdict"] == "error" and case.status == "timeout":
        return HANG if case.ranks > 1 else None
    if check["verdict"] != "fail" or (about := topic(check)) is None:
        return None
    return BY_TOPIC.get(about, training)


def _training(case: Symptoms) -> str | None:
    """For a case whose loss or gradient leaves its reference."""
    loss, gradient = case.first_bad("loss"), case.first_bad("gradient")
    if ranks := _ranks(case):
        return ranks
    if case.only_where("accumulation", lambda count: count != 1):
        return "accumulation: only runs with micro-batches differ, so check how those are added and weighted"
    if case.only_where("uneven_shards", bool):
        return (
            "uneven shards: only runs whose ranks hold unequal numbers of rows differ, "
            "so check how much each rank's rows count"
        )
    if (step := min(filter(None, (loss, gradient)), default=None)) is None:
        return None
    if step == 1:
        return _first_step(case, loss)
    if (epoch := case.number("epoch_steps")) > 2:
        if step % epoch == 1:
            return "shuffling: the runs agree until the first step of an epoch"
        if step % epoch == 0:
            return "last batch: the runs agree until the last step of an epoch"
    if case.largest_error() < ROUNDING:
        return PRECISION
    if step <= 5:
        return "weight update: the first step agrees, so check the rate schedule, clipping and stale weights"
    return "late change: the runs agree at first, so look for what happens at that step, such as a new rate"


def _first_step(case: Symptoms, loss: int | None) -> str:
    if loss == 1 and case.passed("gradient"):
        return "logging: the loss differs but the gradient does not, so the loss may be one rank's own"
    if loss == 1:
        return _first_loss(case)
    if case.gradient_is_a_multiple():
        return (
            "gradient scale: the first loss agrees and the norm is off by a whole factor, such as the ranks"
        )
    if case.largest_error() < ROUNDING:
        return PRECISION
    return "gradient reduction or clipping: the first loss agrees, but the norm of its gradient does not"


def _first_loss(case: Symptoms) -> str:
    """No log tells other rows from other weights for the batch's parts, so neither is blamed alone."""
    if case.suite.accumulation_fails_alone:
        return (
            "splitting the batch: even one process differs under accumulation, "
            "so check how the parts' losses are weighted, and random draws such as dropout"
        )
    return "rows, initial weights, dropout or loss weighting: the loss differs before any update"


def _ranks(case: Symptoms) -> str | None:
    if not case.failed("ranks"):
        return None
    if case.first_bad("loss") == 1:
        return "initial weights: ranks differ and so does the first loss, so the broadcast may be missing"
    if case.first_bad("gradient") not in (None, 1) and case.first_bad("ranks") == 1:
        return (
            "unequal updates: ranks get one gradient but drift apart, so check clipping and the rate on each"
        )
    return "synchronisation: the ranks drift apart, so gradients may not be reduced"


def _resume(case: Symptoms) -> str | None:
    if not case.failed("resume"):
        return None
    if case.failed("ranks"):
        return "restored state: ranks differ after the resume, so only some may get it"
    if (steps := case.steps_after_resume()) is None or steps < 1:
        return "restored state: the resumed run does not continue the saved one"
    if steps == 1:
        return "data position or weights: the first step after the resume differs"
    if (
        (epoch := case.number("epoch_steps"))
        and steps > 2
        and (case.number("resume_step") + steps) % epoch == 1
    ):
        return "shuffle state: the resumed run agrees until the next epoch"
    return "optimizer or scheduler state: the first step after the resume agrees, and later ones do not"


def _evaluation(case: Symptoms) -> str | None:
    if case.failed("evaluation") and case.passed("loss"):
        return "evaluation: training agrees, so check padding and how the ranks' counts are combined"
    return None
