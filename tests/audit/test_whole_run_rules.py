"""The rules for evaluation, epochs and checkpoints, on built records."""

import random

import pytest

from traingate.audit.context import Audit
from traingate.audit.rules import evaluation, resume, samplers
from traingate.audit.run import Rank, RankStep, RankTable, Run, Step
from traingate_probe.whole.printed import measures_in


def run_of(kind, *ranks):
    steps = [RankStep([], {}, {}, [], {}, 0, [], [], {}) for _ in ranks]
    own = [Rank(True, {}, RankTable(), [], "done", [], records={kind: [record]}) for record in ranks]
    return Run(own, [Step(1, 0, False, steps)], 1)


def ruling_of(rule, main, alone, **later):
    """A start that is not given here must not be asked for."""
    audit = Audit(main, lambda start: later[start.probe["evaluation"]])
    audit.alone = alone
    return rule.judge(audit)


def evaluated(*shards, text, trims=False, rough=(), **changes):
    def record(rows):
        one = {"key": "rows", "held_out": True, "rows": list(map(str, rows)), "batches": [list(rows)]}
        one |= {"whole": True, "given": True, "random": False, "talks": False, "types": [], "running": []}
        one |= {"weights": {}, "buffers": {}, "measures": measures_in(text), **changes}
        return {"update": 4, "rounds": [one], "usual": [], "trims": trims, "rough": rough}

    return run_of("evaluation", *map(record, shards))


EVEN, PADDED, ALL = ([0, 2, 4], [1, 3]), ([0, 2, 4], [1, 3, 0]), range(5)


def test_equal_measures_need_no_further_start_whatever_else_is_printed():
    ours = evaluated(*PADDED, text="loss 0.9, val_loss 0.501, acc 75.0 (3.1 s, 12 rows/s)")
    ruling = ruling_of(evaluation, ours, evaluated(ALL, text="loss 0.4, val_loss 0.500, acc 75.0 (9.9 s)"))
    assert not ruling.findings and "the same acc and val_loss as one process" in ruling.compared


def test_padding_is_named():
    alone = evaluated(ALL, text="val_loss 0.500")
    (found,) = ruling_of(evaluation, evaluated(*PADDED, text="val_loss 0.520"), alone, regroup=alone).findings
    assert (found.update, found.phase) == (4, "evaluation") and "1 of the 5 rows twice" in found.message


def test_rows_that_no_rank_evaluates_are_a_finding_though_nothing_is_printed():
    (found,) = ruling_of(evaluation, evaluated([0, 2], [1, 3], text=""), evaluated(ALL, text="")).findings
    assert "4 of the 5 rows" in found.message


@pytest.mark.parametrize(("spoiled", "findings"), [("loss 0.500", 0), ("loss 3.100", 1)])
def test_a_bare_loss_counts_only_if_the_evaluations_weights_change_it(spoiled, findings):
    ours, alone = evaluated(*EVEN, text="loss 0.520"), evaluated(ALL, text="loss 0.500")
    ruling = ruling_of(evaluation, ours, alone, regroup=alone, spoil=evaluated(ALL, text=spoiled))
    assert (len(ruling.findings), ruling.compared) == (findings, "")


def test_a_loss_over_the_batches_of_all_ranks_is_compared_with_those_joined():
    ours, alone = evaluated(*EVEN, text="val_loss 0.7", talks=True), evaluated(ALL, text="val_loss 0.5")
    ruling = ruling_of(evaluation, ours, alone, regroup=alone, join=evaluated(ALL, text="val_loss 0.7"))
    assert not ruling.findings and ruling.compared


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"random": True}, "draws random numbers"),
        ({"rough": ["val_loss"]}, "which rows share a batch"),
        ({"running": measures_in("val_loss 0.1")}, "no final loss"),
        ({"whole": False, "rows": ["other"]}, "other rows than one process"),
    ],
)
def test_an_unfair_comparison_neither_fails_nor_passes(changes, why):
    ours = evaluated(*EVEN, text="val_loss 0.7", **changes)
    ruling = ruling_of(evaluation, ours, evaluated(ALL, text="val_loss 0.5"))
    assert (ruling.findings, ruling.compared) == ([], "") and why in ruling.left_out[0]


@pytest.mark.parametrize(
    ("text", "measures"),
    [
        (
            "Test set: Average loss: 0.0412, Accuracy: 9871/10000 (99%)",
            {"set Average loss": 0.0412, "Accuracy": 9871},
        ),
        ("\x1b[32mval/top1=tensor(0.75)\x1b[0m valLoss -1.5e+01.", {"val/top1": 0.75, "valLoss": -15}),
        (
            "Validation: 100%|██| 3/3 [00:01<00:00, 2.50it/s] eval_runtime: 0.3 best_acc 0.9 train_loss 2.0",
            {},
        ),
    ],
)
def test_only_measures_are_kept_of_what_is_printed(text, measures):
    assert {label: value for _, label, value, _ in measures_in(text)} == measures


def test_a_printed_measure_is_read_to_within_its_unit():
    chance = random.Random(0)
    for _ in range(300):
        value = chance.uniform(-1, 1) * 10 ** chance.randint(-8, 8)
        printed = format(value, f".{chance.randint(1, 9)}{chance.choice('efg')}")
        ((_, _, read, unit),) = measures_in(f"epoch 3 | val_loss{chance.choice(['=', ': ', ' '])}{printed}")
        assert abs(read - value) <= unit


def epoch_of(size, *shards):
    about = {"loader": 0, "epoch": 1, "update": 1, "size": size, "batch": 4, "stride": 1}
    return run_of("epoch", *(about | {"rows": list(rows)} for rows in shards))


def test_shards_may_be_padded_or_cut_but_not_shuffled_apart():
    chance = random.Random(0)
    for _ in range(100):
        size, ranks = chance.randint(100, 400), chance.randint(2, 6)
        order, alone = chance.sample(range(size), size), epoch_of(size, range(size))
        even = (order * 2)[: (size // (4 * ranks) + chance.randint(0, 1)) * 4 * ranks]
        healthy = ruling_of(samplers, epoch_of(size, *(even[r::ranks] for r in range(ranks))), alone)
        assert healthy.compared and not healthy.findings
        apart = [chance.sample(range(size), size)[r::ranks] for r in range(ranks)]
        twice_sharded = [order[r::ranks][r::ranks] for r in range(ranks)]
        for shards in (apart, twice_sharded):
            assert "no rank reads" in ruling_of(samplers, epoch_of(size, *shards), alone).findings[0].message


def test_drawing_with_replacement_is_left_out():
    ruling = ruling_of(samplers, epoch_of(4, [0, 0], [0, 1]), epoch_of(4, [2, 2, 1, 0]))
    assert (ruling.findings, ruling.compared) == ([], "") and ruling.left_out


@pytest.mark.parametrize(
    ("checkpoint", "path"),
    [
        ([{"files": {"/a/best.pt": 9, "/a/last.pt": 5}, "bundle": "/a/last.pt"}], "/a/last.pt"),
        ([{"files": {"/a/4/model.safetensors": 5, "/a/4/optimizer.pt": 9}}], "/a/4"),
        ([{"files": {f"/a/4/{rank}.pt": 9}, "bundle": f"/a/4/{rank}.pt"} for rank in (0, 1)], "/a/4"),
    ],
)
def test_a_checkpoint_is_a_file_or_its_folder(checkpoint, path):
    assert resume.paths_of(checkpoint)[0] == path
