"""What publishes and replays mean, in plain Python. It follows docs/guarantees.md and shares no code with the product.

A `World` is what a target and its quarantine may hold. A step leads to a set of worlds, because a kill can come
before or after a commit, and because some orders are free. The driver keeps those that match what it reads.
"""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple


class Row(NamedTuple):
    id: int | None
    qty: int
    day: str
    seq: int | None
    op: str
    tag: str  # no two rows of a source share it, unless they are meant as copies


class Held(NamedTuple):
    row: Row
    batch: str
    compacted: bool = False  # another program moved it into a file of its own


class Merge(NamedTuple):
    ordered: bool  # by seq
    deletes: bool  # where op is D


@dataclass(frozen=True)
class Publish:
    batch: str
    rows: tuple[Row, ...]
    mode: str
    least: int = 1  # a smaller qty is dropped
    unique: bool = False  # not_exists_in against the target
    days: tuple[str, ...] = ()  # the stated partitions
    merge: Merge | None = None
    allow_empty: bool = False


@dataclass(frozen=True)
class Replay:
    least: int
    unique: bool = False
    batches: tuple[str, ...] = ()
    merge: Merge | None = None  # if it is told to merge


@dataclass(frozen=True)
class World:
    target: tuple[Held, ...] = ()
    quarantine: tuple[Held, ...] = ()
    merge: Merge | None = None  # of the last publish
    killed: frozenset[str] = frozenset()  # batches that wait for their retry
    moving: frozenset[Held] = frozenset()  # a killed replay wrote them to the target, and left them in the quarantine

    def holding(self, target, quarantine, **changes):
        return replace(self, target=in_order(target), quarantine=in_order(quarantine), **changes)

    @property
    def visible(self):
        return in_order(held.row for held in self.target), in_order((row, batch) for row, batch, _ in self.quarantine)


class Invalid(Exception):
    """The step must fail and change nothing. The argument names the cause."""


class Unstated(Exception):
    """Nothing says what this step does, so the driver takes another."""


def in_order(rows):
    return tuple(sorted(rows, key=repr))


def after(world, step):
    """The worlds that a step which succeeds can leave."""
    meaning = _published if isinstance(step, Publish) else _replayed
    return {found for start in recovered(world) for found in meaning(start, step)}


def after_kill(world, step):
    try:
        meaning = _half_published if isinstance(step, Publish) else _half_replayed
        return recovered(world) | {found for start in recovered(world) for found in meaning(start, step)}
    except Invalid:
        return recovered(world)


def recovered(world):
    """Any later step may finish the move of a killed replay, or take it back."""
    worlds = {world}
    for batch in {held.batch for held in world.moving}:
        worlds |= {ended for start in worlds for ended in _ends_of_move(start, batch)}
    return worlds


def compacted(world):
    return world.holding([held._replace(compacted=True) for held in world.target], world.quarantine)


def must_split_foreign_files(world, step):
    """Whether the step has to take some rows of a batch out of files that another program wrote."""
    stuck = [held for held in world.target if held.compacted]
    if isinstance(step, Replay):
        return any(Held(held.row, held.batch) in world.moving for held in stuck)
    kept = [row for row in step.rows if row.qty >= step.least]
    own = [held.row for held in stuck if held.batch == step.batch]
    if step.unique and not step.days and step.mode == "overwrite_partitions":
        return bool(own)  # which partitions it replaces depends on which rows are its own
    return any(not _is_replaced(row, step, kept) for row in own)


def merges_into_a_doubled_key(world, step):
    if not isinstance(step, Publish) or step.mode != "merge":
        return False
    keys = [held.row.id for held in world.target]
    return any(keys.count(row.id) > 1 for row in step.rows)


# Publishes.


def _is_replaced(row, step, kept):
    if step.mode == "overwrite":
        return bool(kept) or step.allow_empty
    return step.mode == "overwrite_partitions" and row.day in (step.days or {new.day for new in kept})


def _kept(step, others):
    """The reference lacks the rows that are replaced, and those can depend on what is kept. Each answer that fits."""
    passing = [row for row in step.rows if row.qty >= step.least]
    if not step.unique:
        return [passing]
    if step.mode == "merge":
        raise Unstated
    answers = []
    for size in range(len(passing) + 1):
        for kept in itertools.combinations(passing, size):
            taken = {held.row.id for held in others if not _is_replaced(held.row, step, kept)}
            if list(kept) == [row for row in passing if row.id not in taken]:
                answers.append(list(kept))
    return answers[-1:] if step.mode == "overwrite" else answers


def _published(world, step):
    others = [held for held in world.target if held.batch != step.batch]
    for kept in _kept(step, others):
        dropped = [row for row in step.rows if row not in kept]
        if step.days and any(row.day not in step.days for row in kept):
            raise Invalid("outside the partitions")
        if step.mode == "merge":
            mentioned = {row.id for row in step.rows}
            staying = [held for held in world.target if held.batch != step.batch or held.row.id not in mentioned]
            target = _merged(staying, [Held(row, step.batch) for row in kept], step.merge)
        elif step.mode == "overwrite" and not step.rows and not step.allow_empty:
            target = world.target  # an empty source never empties it by itself
        else:
            target = [held for held in others if not _is_replaced(held.row, step, kept)]
            target += [Held(row, step.batch) for row in kept]
        quarantine = [held for held in world.quarantine if held.batch != step.batch]
        yield world.holding(
            target,
            quarantine + [Held(row, step.batch) for row in dropped],
            merge=step.merge,
            killed=world.killed - {step.batch},
            moving=frozenset(held for held in world.moving if held.batch != step.batch),
        )


def _merged(target, arriving, merge):
    if any(held.row.id is None for held in arriving):
        raise Invalid("NULL key")
    if merge.ordered and any(held.row.seq is None for held in arriving):
        raise Invalid("NULL order")
    rank = (lambda held: held.row.seq) if merge.ordered else (lambda held: 0)
    for key in sorted({held.row.id for held in arriving}):
        rivals = [held for held in arriving if held.row.id == key]
        best = {held for held in rivals if rank(held) == max(map(rank, rivals))}
        if len(best) > 1:
            raise Invalid("tie")
        (new,) = best
        deletes = merge.deletes and new.row.op == "D"
        present = [held for held in target if held.row.id == key]
        if len(present) > 1:
            raise Unstated  # appends left the key in the table twice
        if present and merge.ordered:
            (old,) = present
            if rank(old) > rank(new):
                continue
            if rank(old) == rank(new) and not deletes and old.row != new.row:
                raise Unstated if old.batch == new.batch else Invalid("tie")
        target = [held for held in target if held.row.id != key] + ([] if deletes else [new])
    return target


def _half_published(world, step):
    """The quarantine commits first."""
    killed = world.killed | {step.batch}
    yield replace(world, killed=killed)
    for done in _published(world, step):
        yield done
        for merge in (world.merge, done.merge):
            yield replace(world, killed=killed, merge=merge)
            yield replace(done, killed=killed, merge=merge, target=world.target)
            yield replace(done, killed=killed, merge=merge)


# Replays.


def _ends_of_move(world, batch):
    moving = {held for held in world.moving if held.batch == batch}
    rest = world.moving - moving
    yield world.holding(world.target, [held for held in world.quarantine if held not in moving], moving=rest)
    yield world.holding([h for h in world.target if Held(h.row, h.batch) not in moving], world.quarantine, moving=rest)


def _groups(world, step):
    """Batches move one by one, in any order. A merge may also take them all at once."""
    present = {held.batch for held in world.quarantine}
    batches = sorted((present & set(step.batches) if step.batches else present) - world.killed)
    if step.unique and (step.merge or world.merge):
        raise Unstated
    orders = [[{batch} for batch in order] for order in itertools.permutations(batches)]
    return batches, orders


def _moved(world, step, batches):
    """The world when the target has the passing rows of these batches, and when the quarantine has lost them."""
    taken = {held.row.id for held in world.target if held.batch not in batches} if step.unique else set()
    passing = [h for h in world.quarantine if h.batch in batches and h.row.qty >= step.least and h.row.id not in taken]
    if merge := step.merge or world.merge:
        try:
            target = _merged(world.target, passing, merge)
        except Invalid:
            raise Unstated from None  # the batches before this one may have moved
    else:
        target = [*world.target, *passing]
    rest = frozenset(held for held in world.moving if held.batch not in batches)
    half = world.holding(target, world.quarantine, moving=rest | set(passing))
    return half, world.holding(target, [held for held in world.quarantine if held not in passing], moving=rest)


def _stages(world, step):
    """Each world on the way of a replay, and whether it is the last."""
    batches, orders = _groups(world, step)
    merges = step.merge or world.merge
    if not merges and any(held.batch in batches for held in world.moving):
        return  # an append must first end the killed move. A merge can just repeat it
    if merges and merges.ordered:
        orders.append([set(batches)])
    for order in orders:
        now = world
        for group in order:
            half, now = _moved(now, step, group)
            yield from [(half, False), (now, False)]
        yield now, True


def _replayed(world, step):
    return {found for found, is_last in _stages(world, step) if is_last}


def _half_replayed(world, step):
    return {found for found, _ in _stages(world, step)}
