"""A model with dropout or batch normalisation stays in training mode while it is trained."""

from collections.abc import Iterator

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, Ruling

TITLE = "Models train in training mode"
_HOLDS = "no model is left in evaluation mode"


def judge(audit: Audit) -> Ruling:
    return Ruling(list(_findings(audit)), _HOLDS)


def _findings(audit: Audit) -> Iterator[Finding]:
    in_training: set[str] = set()  # on any rank, so far
    for step in audit.steps:
        stepped = {audit.main.tensors[key].model for key in step.whole("applied")}
        # A discriminator may well be in evaluation mode for the generator's step.
        calls = [[call for call in own.calls if call.mode and call.owner in stepped] for own in step.ranks]
        in_training |= {call.model for own in calls for call in own if call.mode == "training"}
        for rank, own in enumerate(calls):
            for model in in_training & {call.model for call in own}:
                if all(call.mode == "evaluation" for call in own if call.model == model):
                    message = f"{model} is trained in evaluation mode, on rank {rank}"
                    advice = "Call train() again after evaluating, on every rank."
                    yield Finding(step.update, "forward", message, advice, [], "evaluation_mode")
