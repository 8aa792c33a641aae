"""Matching two layouts' samples, and placing their shards, on built records. These need no PyTorch."""

import base64
import json

import numpy as np
import pytest

from traingate.audit.fingerprints import errors
from traingate.audit.noise import Noise
from traingate.audit.run import Step
from traingate.audit.sharded.matching import Matching
from traingate.audit.sharded.pairs import SampledPair, by_copies
from traingate.audit.sharded.recipes import ShardPlacement
from traingate.audit.sharded.samples import SampledRun, thinned

SHAPES = {"up": (32, 8), "bias": (32,), "down": (8, 16)}


def model(seed, layers=4):
    """By name, the weights and the gradient, stacked. Each bias begins as zeros."""
    chance = np.random.default_rng(seed)
    tensors = {
        f"b.{n}.{k}": chance.normal(size=(2, *shape)) for n in range(layers) for k, shape in SHAPES.items()
    }
    for name in (name for name in tensors if "bias" in name):
        tensors[name][0] = 0
    return tensors


def text(values, kind):
    return base64.b64encode(np.concatenate(values).astype(kind).tobytes()).decode()


def records(tensors):
    pieces, weights, gradients, inventory = [], [], [], []
    for name, both in tensors.items():
        flat, shape = both.reshape(2, -1), list(both.shape[1:])
        places = np.arange(flat.shape[1] - 3 if flat[0].any() else 0)
        addresses = np.array([hash(tuple(flat[0, at : at + 4])) for at in places], "<i8")
        places, addresses = places[addresses.argsort()], np.sort(addresses)
        told = {"name": name, "shape": shape, "size": flat.shape[1]}
        pieces.append(told | {"addresses": text([addresses], "<i8"), "limit": 2**63 - 1})
        content = {"content": str(hash(tuple(flat[0]))), "mesh": None, "trains": True}
        inventory.append(told | content | {"mean": 0.0, "spread": float(flat[0].std())})
        for own, values in zip((weights, gradients), flat, strict=True):
            own += [[np.linalg.norm(values)], values.reshape(-1, 16).sum(0), values[places + 1]]
    sampled = {"weights": text(weights, "<f4")} | dict.fromkeys(["gradient", "move"], text(gradients, "<f4"))
    return {
        "inventory": [{"parameters": inventory}],
        "pieces": [{"pieces": pieces}],
        "samples": [sampled | {"turn": 1, "pieces": list(range(len(pieces)))}],
    }


def split(whole, stages, shards, replicas=1):
    """Each stage numbers its layers from 0, and `up` and its bias are two matrices fused."""
    ranks = []
    for stage, _, shard in np.ndindex(stages, replicas, shards):
        ranks.append({})
        for name, both in whole.items():
            _, layer, kind = name.split(".")
            own, local = divmod(int(layer), 4 // stages)
            axis, fused = (2, 1) if kind == "down" else (1, 2)
            if own == stage:
                parts = np.split(both, fused * shards, axis)[shard::shards]
                ranks[-1][f"b.{local}.{kind}"] = np.concatenate(parts, axis)
    return ranks


def matched(ours, theirs):
    return Matching(*(SampledRun([records(rank) for rank in side]) for side in (ours, theirs)))


def wrong(match):
    return [key for key, error in errors(*match.sides("gradient", 1).tables()).items() if error > 1e-4]


@pytest.mark.parametrize("seed", range(12))
def test_any_split_agrees_and_a_fault_on_any_rank_is_found_in_its_tensor(seed):
    chance, whole = np.random.default_rng(seed), model(seed)
    stages, shards, replicas = chance.choice([1, 2, 4]), chance.choice([1, 2]), chance.choice([1, 3])
    ranks = split(whole, stages, shards, replicas)
    match = matched(ranks, [whole])
    assert (match.unlike, wrong(match), set(match.tensors)) == ([], [], set(whole))

    rank, kind = chance.integers(len(ranks)), chance.choice(list(SHAPES))
    ranks[rank][f"b.0.{kind}"][1] *= 1.01
    assert wrong(matched(ranks, [whole])) == [f"b.{rank // (shards * replicas) * 4 // stages}.{kind}"]


def test_the_second_layout_may_be_sharded_too():
    whole = model(0)
    ours, theirs = split(whole, 4, 1), split(whole, 2, 2)
    assert not matched(ours, theirs).unlike and not wrong(matched(ours, theirs))
    ours[3]["b.0.down"][1] *= 1.01
    assert wrong(matched(ours, theirs)) == ["b.1.down"]


@pytest.mark.parametrize("kind", SHAPES)
def test_copies_that_differ_are_found_though_their_mean_is_right(kind):
    whole = model(0)
    ranks = split(whole, 1, 2, replicas=2)
    noise = np.random.default_rng(1).normal(size=ranks[0][f"b.0.{kind}"][1].shape)
    ranks[0][f"b.0.{kind}"][1] += noise
    ranks[2][f"b.0.{kind}"][1] -= noise
    assert wrong(matched(ranks, [whole])) == [f"b.0.{kind}"]


def test_the_one_rank_among_many_whose_copy_is_wrong_is_named():
    whole = model(0)
    ranks = split(whole, 1, 2, replicas=8)
    ranks[11]["b.1.down"][1] *= 1.1
    unused = dict.fromkeys(["index", "parts", "keys", "teams", "gradients", "loudness"])
    step, match = Step(1, 0, False, []), matched(ranks, [whole])
    found = by_copies(SampledPair(ours=step, match=match, turn=1, noise=Noise(1e-4), **unused))
    assert (found.tensors, found.ranks) == (["b.1.down"], [11])
    assert found.message.endswith("on ranks 0-15, get different gradients; it is wrong on rank 11")


def test_a_shard_that_is_missing_or_drawn_otherwise_is_not_compared():
    whole = model(0)
    ranks = split(whole, 1, 2)
    del ranks[1]["b.1.up"]
    ranks[1]["b.2.down"][0] += 1e-3
    assert matched(ranks, [whole]).unlike == ["b.1.up", "b.2.down"]


def padded(whole, rows, filler):
    """The first `up` and its bias get further rows, which no gradient reaches."""
    more = {"b.0.up": np.zeros((2, rows, 8)), "b.0.bias": np.zeros((2, rows))}
    more["b.0.up"][0] = filler * np.random.default_rng(9).normal(size=(rows, 8))
    ranks = [{name: both.copy() for name, both in whole.items()} for _ in range(4)]
    for name, rest in more.items():
        for rank, own in enumerate(ranks):
            own[name] = np.split(np.concatenate([whole[name], rest], 1), 2, 1)[rank % 2]
    return ranks


@pytest.mark.parametrize(("rows", "filler"), [(64, 0), (64, 1), (96, 1)])
def test_padding_that_depends_on_the_layout_is_passed_over_unless_it_has_a_gradient(rows, filler):
    ranks = padded(whole := model(0), rows, filler)
    match = matched(ranks, [whole])
    assert (match.unlike, wrong(match)) == ([], [])
    ranks[1]["b.0.up"][1, -1] = 1
    assert wrong(matched(ranks, [whole])) == ["b.0.up"]


def test_where_other_weights_differ_what_looks_padded_is_drawn_anew_too():
    ranks = padded(whole := model(0), 64, 1)
    whole["b.3.down"] = model(1)["b.3.down"]
    assert {"b.3.down", "b.0.up"} <= set(matched(ranks, [whole]).unlike)


def test_shards_that_are_padded_can_be_placed():
    theirs = model(2)
    theirs["b.0.down"] = np.random.default_rng(3).normal(size=(2, 8, 14))
    match = matched(split(model(1), 1, 2), [theirs])
    assert not ShardPlacement(match.ours, match.theirs, match.unlike).unplaced


def test_recipes_give_each_shard_its_place_under_the_first_guess():
    match = matched(split(model(1), 2, 2), [model(2)])
    placement = ShardPlacement(match.ours, match.theirs, match.unlike)
    ours, theirs = map(json.loads, placement.recipes(placement.guesses()[0]))
    shard, whole = ours["parts"][ours["ranks"][3]]["b.0.up"], theirs["parts"][0]["b.2.up"]
    assert shard[:-1] == whole[:-1] and not placement.unplaced and not placement.by_name
    assert (shard[-1], whole[-1]) == ([[16, 16]], [[0, 8], [16, 8], [8, 8], [24, 8]])


def test_a_model_that_grows_with_the_ranks_cannot_be_placed():
    match = matched([model(1), model(2)], [model(3)])
    placement = ShardPlacement(match.ours, match.theirs, match.unlike)
    assert [one.name for one in placement.unplaced] == ["b.0.up", "b.0.down"]


@pytest.mark.parametrize("seed", range(6))
def test_archived_samples_are_fewer_and_still_show_a_fault_in_another_split(seed):
    whole = model(seed)
    first = [records(rank) for rank in split(whole, 2, 1, replicas=3)]
    stored = json.loads(json.dumps(thinned(first)))
    assert len(stored) == 2 and len(SampledRun(stored).addresses) < len(SampledRun(first).addresses) / 9
    ranks = split(whole, 1, 2)
    ranks[1][f"b.{seed % 4}.up"][1] *= 1.01
    match = Matching(SampledRun([records(rank) for rank in ranks]), SampledRun(stored))
    assert match.unlike == [] and [key[-4:] for key in wrong(match)] == [f"{seed % 2}.up"]
