"""What publishes and replays mean, in plain Python. It follows the manual and shares no code with the product.

A `World` is what a target and its quarantine may hold. A step leads to a set of worlds, because a kill can come
before or after a commit, and because some orders are free. The driver keeps those that match what it reads.
"""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

DAYS = ["mon", "tue", "wed"]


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


class Deleted(NamedTuple):
    id: int
    seq: int | None  # None if its merge had no order
    batch: str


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
    batches: tuple[str, ...] = ()  # in the order in which they first came
    how: frozenset[tuple[str, str | Merge]] = frozenset()  # each batch's last mode, or its merge
    deleted: frozenset[Deleted] = frozenset()  # the last delete of each key
    contested: frozenset[int] = frozenset()  # keys for which a merge has met another batch's row or delete
    has_replayed: bool = False
    stale: frozenset[Held] = frozenset()  # quarantined rows that a later batch would have overwritten

    def rank(self, batch):
        return self.batches.index(batch) if batch in self.batches else len(self.batches)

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
    if not (kept or step.allow_empty):
        return False
    return step.mode == "overwrite" or (
        step.mode == "overwrite_partitions" and row.day in (step.days or {new.day for new in kept})
    )


def removes_late_rows(world, step):
    """Whether it replaces rows of other batches in a partition that it does not state, or that a replay filled."""
    if not isinstance(step, Publish) or step.mode != "overwrite_partitions":
        return False
    days = {row.day for row in step.rows} if step.batch not in world.batches else set(DAYS)
    others = [held for held in world.target if held.batch != step.batch or held.compacted]
    return any(held.row.day in days for held in others) and (not step.days or step.batch in world.batches)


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
    if not step.rows and not step.allow_empty:
        yield world  # an empty source removes nothing
        if world.target or any(held.batch == step.batch for held in world.quarantine):
            return
    others = [held for held in world.target if held.batch != step.batch]
    quarantine = [held for held in world.quarantine if held.batch != step.batch]
    noted = replace(
        world,
        merge=step.merge,
        killed=world.killed - {step.batch},
        moving=frozenset(held for held in world.moving if held.batch != step.batch),
        batches=tuple(dict.fromkeys([*world.batches, step.batch])),
        how=frozenset({**dict(world.how), step.batch: step.merge or step.mode}.items()),
    )
    for kept in _kept(step, others):
        dropped = [Held(row, step.batch) for row in step.rows if row not in kept]
        if step.days and any(row.day not in step.days for row in kept):
            raise Invalid("outside the partitions")
        arriving = [Held(row, step.batch) for row in kept]
        stale = {held for held in quarantine if held in world.stale or _is_replaced(held.row, step, kept)}
        done = replace(noted, stale=frozenset(stale))
        if step.mode == "merge":
            done = _merged(replace(done, how=world.how), step.batch, arriving, step.merge, is_rerun=True)
            yield done.holding(done.target, quarantine + dropped, how=noted.how)
            continue
        target = [held for held in others if not _is_replaced(held.row, step, kept)]
        yield done.holding(target + arriving, quarantine + dropped)
        if step.mode == "overwrite_partitions" and dict(world.how).get(step.batch) == step.mode and world.has_replayed:
            # A rerun that changes nothing leaves the rows that a replay has added to its partitions.
            yield done.holding(others + arriving, quarantine + dropped, stale=world.stale & stale)
        if not world.target and not kept:  # whether no rows were overwritten by none is not stated
            stale |= {held for held in quarantine if _is_replaced(held.row, replace(step, allow_empty=True), kept)}
            yield done.holding([], quarantine + dropped, stale=frozenset(stale))


def _winners(arriving, merge):
    if any(held.row.id is None for held in arriving):
        raise Invalid("NULL key")
    if merge.ordered and any(held.row.seq is None for held in arriving):
        raise Invalid("NULL order")
    winners = {}
    for key in {held.row.id for held in arriving}:
        rivals = [held for held in arriving if held.row.id == key]
        best = {held for held in rivals if not merge.ordered or held.row.seq == max(one.row.seq for one in rivals)}
        if len(best) > 1:
            raise Invalid("tie")
        winners[key] = best.pop()
    return winners


def _merged(world, batch, arriving, merge, is_rerun):
    """A rerun takes the place of the batch's earlier changes. Replayed rows join them."""
    winners, target = _winners(arriving, merge), list(world.target)
    deleted, contested = {one.id: one for one in world.deleted}, set(world.contested)
    own = {held.row.id for held in target if held.batch == batch} | {k for k in deleted if deleted[k].batch == batch}
    for key in sorted(winners.keys() | (own if is_rerun else set()), key=str):
        new, last_delete = winners.get(key), deleted.get(key)
        present = [held for held in target if held.row.id == key]
        if len(present) > 1 or key is None:
            raise Unstated  # appends left the key in the table twice, or a row without one
        old = present[0] if present else None
        if is_rerun and (old or last_delete) and (old or last_delete).batch == batch:
            earlier_seq = old.row.seq if old else last_delete.seq
            is_older = new and merge.ordered and earlier_seq is not None and new.row.seq < earlier_seq
            if (not new or is_older) and key in world.contested:
                raise Invalid("cannot be restored")
        if is_rerun and last_delete and last_delete.batch == batch:
            last_delete = deleted.pop(key) and None
        if new is None:
            target = [held for held in target if held != old or held.batch != batch]
            continue
        if any(rival and rival.batch != batch for rival in (old, last_delete)):
            contested.add(key)
        if last_delete and _outranks(world, last_delete.batch, last_delete.seq, new, merge, wins_ties=True):
            continue
        deletes = merge.deletes and new.row.op == "D"
        if deletes:
            deleted[key] = Deleted(key, new.row.seq if merge.ordered else None, batch)
        if old and not (is_rerun and old.batch == batch):
            if merge.ordered and old.row.seq == new.row.seq and not deletes and old.row != new.row:
                raise Unstated if old.batch == batch else Invalid("tie")
            is_later = world.rank(old.batch) > world.rank(batch)
            if (
                not merge.ordered
                and is_later
                and dict(world.how).get(old.batch) in ("overwrite", "overwrite_partitions")
            ):
                raise Unstated  # such rows may not tell their batch
            is_ranked = old.row.seq is not None or not merge.ordered
            if is_ranked and _outranks(world, old.batch, old.row.seq, new, merge, wins_ties=not deletes):
                continue
        target = [held for held in target if held.row.id != key] + ([] if deletes else [new])
    return world.holding(target, world.quarantine, deleted=frozenset(deleted.values()), contested=frozenset(contested))


def _outranks(world, batch, seq, new, merge, wins_ties):
    if merge.ordered and seq is not None:
        return seq > new.row.seq or (wins_ties and seq == new.row.seq)
    return world.rank(batch) > world.rank(new.batch)


def _half_published(world, step):
    """The quarantine commits first, and the ledger learns last what the target's commit did."""
    killed = world.killed | {step.batch}
    yield replace(world, killed=killed)
    for done in _published(world, step):
        yield done
        begun = replace(world, killed=killed, batches=done.batches, contested=done.contested)
        yield from (begun, replace(world, contested=done.contested))
        begun = replace(begun, quarantine=done.quarantine, moving=done.moving, how=done.how)
        yield from (begun, replace(begun, target=done.target), replace(begun, target=done.target, stale=done.stale))


# Replays.


def _ends_of_move(world, batch):
    moving = {held for held in world.moving if held.batch == batch}
    rest = world.moving - moving
    yield world.holding(world.target, [held for held in world.quarantine if held not in moving], moving=rest)
    yield world.holding([h for h in world.target if Held(h.row, h.batch) not in moving], world.quarantine, moving=rest)


def _merge_of(world, step, batch):
    own = dict(world.how).get(batch)
    return step.merge or world.merge or (own if isinstance(own, Merge) else None)


def _moved(world, step, batch):
    """The world when the target has the batch's passing rows, and when the quarantine has lost them."""
    taken = {held.row.id for held in world.target if held.batch != batch} if step.unique else set()
    passing = [held for held in world.quarantine if held.batch == batch and held not in world.stale]
    passing = [held for held in passing if held.row.qty >= step.least and held.row.id not in taken]
    if merge := _merge_of(world, step, batch):
        if step.unique or any(held.batch == batch and held not in passing for held in world.moving):
            raise Unstated
        try:
            moved = _merged(world, batch, passing, merge, is_rerun=False)
        except Invalid:
            raise Unstated from None  # the batches before this one may have moved
    else:
        moved = world.holding([*world.target, *passing], world.quarantine)
    moved = replace(moved, has_replayed=True)
    rest = frozenset(held for held in world.moving if held.batch != batch)
    half = replace(moved, moving=rest | set(passing))
    return half, moved.holding(moved.target, [held for held in world.quarantine if held not in passing], moving=rest)


def _stages(world, step):
    """Each world on the way of a replay, and whether it is the last. Batches move one by one, in any order."""
    present = {held.batch for held in world.quarantine}
    batches = sorted((present & set(step.batches) if step.batches else present) - world.killed)
    if any(held.batch in batches and not _merge_of(world, step, held.batch) for held in world.moving):
        return  # an append must first end the killed move. A merge can just repeat it
    for order in itertools.permutations(batches):
        now = world
        for batch in order:
            before, (half, now) = now, _moved(now, step, batch)
            yield from [(half, False), (replace(half, deleted=before.deleted), False), (now, False)]
        yield now, True


def _replayed(world, step):
    return {found for found, is_last in _stages(world, step) if is_last}


def _half_replayed(world, step):
    return {found for found, _ in _stages(world, step)}
