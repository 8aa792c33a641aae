"""Replicas read different rows, and ranks that compute one replica together read the same."""

from collections import Counter
from collections.abc import Iterator

from traingate.audit.context import Audit
from traingate.audit.findings import Finding, Ruling
from traingate.audit.run import RankStep, Step

TITLE = "The replicas read different rows"
_HOLDS = "the replicas read different rows"
_IN_A_ROW = 3  # steps; fewer could be chance
_SHARD = "Give each rank its own shard, as DistributedSampler does, or its own seed where rows are drawn."


def judge(audit: Audit) -> Ruling:
    if audit.ranks == 1:
        return Ruling()
    if audit.layout.is_pipeline:
        return _of_a_pipeline(audit)
    if not any(any(step.rows) for step in audit.steps):
        return Ruling(left_out=["that ranks read different rows: no model was given rows as tensors"])
    return Ruling(list(_findings(audit)), _HOLDS)


def _of_a_pipeline(audit: Audit) -> Ruling:
    """Only the loaders' rows mean the same on all stages."""
    step, stages = next(iter(audit.steps), None), dict[frozenset[str], list[int]]()
    for number, rank in enumerate(audit.main.ranks):
        if step and step.ranks[number].batches:
            stages.setdefault(frozenset(k for k, t in rank.tensors.items() if t.model), []).append(number)
    if not step or not stages:
        return Ruling(left_out=["that ranks read different rows: the pipeline uses no DataLoader"])
    # By the indices, since the first stage may load only inputs, and the last only labels.
    batches = [[step.ranks[rank].batches for rank in own] for own in stages.values()]
    mark = "indices" if all(b["indices"] for own in batches for rank in own for b in rank) else "rows"
    read = [{str(batch[mark]) for rank in own for batch in rank} for own in batches]
    readers = list(stages.values())
    has_loss = [any(one.loss is not None for one in step.ranks[own[0]].micro_batches) for own in readers]
    if has_loss[-1] and not has_loss[0] and read[0] != read[-1] and len(read[0]) == len(read[-1]):
        ranks = [readers[0][0], readers[-1][0]]
        message = (
            f"the first stage, on rank {ranks[0]}, and the last, on rank {ranks[1]}, read different rows"
        )
        advice = "Give all stages of a replica one seed and one shard, or the labels belong to other inputs."
        return Ruling([Finding(step.update, "data", message, advice, ranks=ranks)])
    return Ruling(list(_findings(audit)), _HOLDS)


def _findings(audit: Audit) -> Iterator[Finding]:
    leaders = [team[0] for team in audit.layout.teams]
    for optimizer in {step.optimizer for step in audit.steps}:
        steps = [step for step in audit.steps if step.optimizer == optimizer]
        for one, other in _suspects(steps, leaders):
            yield from _same_rows(audit, steps, one, other)
        for first, *rest in audit.layout.teams:
            for other in () if audit.layout.is_pipeline else rest:
                yield from _partners_differ(steps, first, other)
    if len(leaders) > 1:
        yield from _shards_overlap(audit, leaders)


def _suspects(steps: list[Step], leaders: list[int]) -> list[tuple[int, int]]:
    """Pairs of ranks that share any mark, so that a thousand ranks need no half a million comparisons."""
    pairs = set()
    for step in steps:
        first: dict[tuple[str, ...], int] = {}
        for rank in leaders:
            pairs |= {(first.setdefault(mark, rank), rank) for mark in _marks(step.ranks[rank])}
    return sorted((one, other) for one, other in pairs if one != other)


def _same_rows(audit: Audit, steps: list[Step], one: int, other: int) -> Iterator[Finding]:
    # An input that never changes, such as positions, is no data; unless there is no other.
    seen = Counter(key for step in steps for key in set(_marks(step.ranks[one])))
    constant = {mark for mark, count in seen.items() if count == len(steps) > 1}
    shared = []
    for step in steps:
        own, theirs = (set(_marks(step.ranks[r])) for r in (one, other))
        shared.append(bool(own & theirs - constant) or bool(own and own == theirs))
    for index, step in enumerate(steps):
        if all(shared[index : index + _IN_A_ROW]) and index <= max(0, len(steps) - _IN_A_ROW):
            partly = [
                call for call in step.ranks[one].calls if call.rows and call.rows in _inputs(step, other)
            ]
            what, advice = "train on the same rows", _SHARD
            if partly and step.rows[one] != step.rows[other]:
                what = f"give {partly[0].model} the same inputs"
                advice = "If they are noise, seed each rank's generator differently."
            if not audit.main.ranks[one].joined:
                advice += " This trainer joined no process group; if it is a single process, use --ranks 1."
            yield Finding(
                step.update, "data", f"ranks {one} and {other} {what}", advice, [], "same_rows", True
            )
            return


def _inputs(step: Step, rank: int) -> list[list[str]]:
    return [call.rows for call in step.ranks[rank].calls]


def _marks(own: RankStep) -> Iterator[tuple[str, ...]]:
    """Things that two ranks share only if they share rows."""
    yield from (tuple(sorted(call.rows)) for call in own.calls if call.rows)
    # Augmentation makes the same rows look different; their indices and their labels still agree.
    if _takes_whole_batches(own):
        for batch in own.batches:
            yield from ((batch["indices"], column) for column in batch["columns"] if batch["indices"])


def _takes_whole_batches(own: RankStep) -> bool:
    """Some trainers load the global batch on every rank, and take their part of it."""
    counts = {call.count for call in own.calls}
    fetched = Counter(batch["loader"] for batch in own.batches)
    return max(fetched.values(), default=0) <= len(own.micro_batches) and all(
        b["count"] in counts for b in own.batches
    )


def _partners_differ(steps: list[Step], first: int, other: int) -> Iterator[Finding]:
    for step in steps:
        one, two = step.ranks[first], step.ranks[other]
        # With sequence parallelism the loaders agree, and the model gets a part of each row.
        loaded = [[batch["rows"] for batch in own.batches] for own in (one, two)]
        if one.rows != two.rows and not (loaded[0] and loaded[0] == loaded[1]):
            message = f"ranks {first} and {other} compute the same layers together, but on different rows"
            advice = "Shard the data by the replica's number, not by the rank."
            yield Finding(step.update, "data", message, advice)
            return


def _shards_overlap(audit: Audit, leaders: list[int]) -> Iterator[Finding]:
    """Rows recur across ranks far more often than within one. Drawing at random gives both alike."""
    has_loader = all(any(step.ranks[rank].batches for step in audit.steps) for rank in leaders)
    readers: dict[tuple[object, str], set[int]] = {}
    across, within = Counter[object](), Counter[object]()
    first: dict[object, int] = {}
    for step in audit.steps:
        rows = [(rank, *row) for rank in leaders for row in _rows_by_epoch(step.ranks[rank], has_loader)]
        if not has_loader and step.update > 2 and not across and all((e, r) in readers for _, e, r in rows):
            return  # A new epoch has begun, in which the ranks may swap their shards.
        for rank, epoch, row in rows:
            before = readers.setdefault((epoch, row), set())
            if rank in before:
                within[epoch] += 1
            elif before:
                across[epoch] += 1
                first.setdefault(epoch, step.update)
            before.add(rank)
        for epoch, count in across.items():
            # By chance, once in 100,000 audits. Padding the last round adds fewer rows than there are ranks.
            if count >= (len(leaders) - 0.5) * (12 + 4 * within[epoch]):
                message = "the ranks' shards overlap: within an epoch, rows are read by several ranks"
                advice = "Shuffle with the same seed on every rank, and give each its own part of that order."
                yield Finding(first[epoch], "data", message, advice, [], "same_rows", True)
                return


def _rows_by_epoch(own: RankStep, has_loader: bool) -> Iterator[tuple[object, str]]:
    if not has_loader:
        yield from ((None, row) for one in own.micro_batches for call in one.calls[:1] for row in call.rows)
    elif _takes_whole_batches(own):
        yield from (((b["loader"], b["epoch"]), row) for b in own.batches for row in b["rows"])
