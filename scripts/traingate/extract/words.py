"""What the usual words of training logs mean. Names are spelled as metrics are: lower case, with `_`."""

import re

# The count of updates, in order of preference. The chosen one is the step, and no metric.
OVERALL_STEPS = (
    *("global_step", "global_steps", "globalstep", "num_updates", "optimizer_step", "optim_step", "opt_step"),
    *("update_step", "global_iter", "global_iteration", "train_global_step", "trainer_global_step"),
    *("training_global_step", "training_iteration"),
)
STEPS = (*OVERALL_STEPS, "step", "iteration", "iter", "train_step", "itr")
_FORMS = ("current_%s", "cur_%s", "%s_num", "training_%s", "%s_idx", "%s", "n_%s", "num_%s", "total_%s")
_COUNTS = ("update", "updates", "step", "steps", "iter", "iters", "iteration", "iterations")
# These count only where they are whole numbers that rise, and they stay metrics: `batch` may be a size.
MAYBE_STEPS = (
    *("train_num_updates", "valid_num_updates", "completed_steps", "total_timesteps", "timestep", "gstep"),
    *(form % count for form in _FORMS for count in _COUNTS if form % count not in STEPS),
    *("batch", "batch_idx", "batch_id", "batches", "minibatch", "micro_step", "step_id", "step_count"),
    *("upd", "up", "it", "i", "s", "round", "episode"),
)
EPOCHS = ("epoch", "ep", "current_epoch", "train_epoch")
COUNTERS = frozenset({*STEPS, *MAYBE_STEPS, *EPOCHS})

SETTINGS_TITLE = (
    r"(?i:\b(?:args|arguments|config|configuration|cfg|settings|options|flags|hyper-?parameters|hparams)\b)"
)
# Trackers print a summary as they exit. Its values are rounded, and may be some steps old.
TRACKER = re.compile(r"(?:wandb|swanlab|COMET [A-Z]+): ")
PHASE_KEYS = ("mode", "phase", "split", "stage")
_PHASE = re.compile(
    r"(train|test|eval|val(?=$|id)(?:id(?:ation)?)?|dev)(?:ing|uat(?:e|ion|ing)|at(?:e|ing))?"
)

# A name of several words starts after the last of these.
FILLERS = frozenset(
    """a an the to from of at in on for with by and or is was are were be been has had have as than then after
    before since until into over about not no this that it its we all got took done finished completed
    complete saved saving loaded loading found using reached epoch step iteration iter""".split()  # noqa: SIM905
)
UNIT = re.compile(r"(?i)[mµun]?s|secs?|seconds?|min|minutes?|h|hours?|[kmgt]i?b|tflops?|%|\S+/\S+|batches")

_RESULT = re.compile(
    r"(?:^|_)(?:\w*loss(?:es)?|acc|\w*accuracy|acc\d|top_?\d|prec|err|error|ppl|perplexity|bleu|rouge\w*|wer|cer"
    r"|f1|auc|auroc|m?ap\d*|m?iou|dice|recall|precision|r?mse|mae|psnr|ssim|fid|score|rew(?:ard)?|returns?|nll|bpc|bpb"
    r"|throughput|speed|latency|bandwidth|mfu|tflops|fps|[a-z]+_(?:per_)?(?:s|sec|second)(?!\d))(?:_|\d|$)"
)
_NO_RESULT = re.compile(
    r"(?:^|_)(?:scale|scaling|scaler|weights?|coeff?|coefficient|factor|lambda|alpha|beta|gamma|thresh\w*"
    r"|target|tol|(?<!loss_)steps?|every|interval|freq|type|max|min|use|num|mixed|window|size|timeout|level|code|limit)(?:_|$)"
)
_LOSS = re.compile(r"loss(?:es)?(?:_|\d|$)|objective_function|(?:^|_)(?:nll|ce|xent|cross_?entropy)$")
_NO_LOSS = re.compile(
    r"(?:^|_)(?:best|lowest|prev\w*|last|old|std\w*|var|delta|diff|change|ratio|grad|gradient|nans?|fn|func\w*ion$"
    r"(?<!objective_function)|name|clip|cap|ppl)(?:_|$)"
)
_SETTING = re.compile(
    r"(?:^|_)(?:lr|learning_rate|momentum|decay|seed|batch|batchsize|bs|epochs|dropout|warmup|betas?\d?|eps(?:ilon)?"
    r"|gamma|workers|layers|heads|hidden|dim|vocab|seq|interval|every|freq|port|accumulation|clip|patience"
    r"|smoothing|(?:max|num|total|save|eval|logging|train)_(?:steps|iters?|epoch))(?:_|$)"
)


def phase_of(word: str) -> str:
    """
    >>> [phase_of(word) for word in ("Training", "val", "Validation", "Evaluating", "value")]
    ['train', 'val', 'validation', 'eval', '']
    """
    match = _PHASE.fullmatch(word.lower())
    return match[1] if match else ""


def is_result(name: str) -> bool:
    """Whether the name is one that a run measures, and not one that it is given."""
    return bool(_RESULT.search(name)) and not _NO_RESULT.search(name)


def is_loss(name: str) -> bool:
    """
    >>> list(map(is_loss, ("lm_loss", "loss_d", "val_loss", "loss_scale", "best_loss", "nan_loss_count")))
    [True, True, True, False, False, False]
    """
    return bool(_LOSS.search(name)) and not (_NO_RESULT.search(name) or _NO_LOSS.search(name))


def is_training_loss(name: str) -> bool:
    return is_loss(name) and not {phase_of(word) for word in name.split("_")} - {"", "train"}


def is_setting(name: str) -> bool:
    return bool(_SETTING.search(name)) and not is_result(name)
