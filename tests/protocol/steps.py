"""Draws random steps. Few keys and few days make batches meet often."""

import itertools
from dataclasses import replace

from tests.protocol.model import DAYS, Merge, Publish, Replay, Row

_KEYS = range(1, 10)
_MOST_BATCHES_IN_A_REPLAY = 3  # the model tries each order of them


class Steps:
    def __init__(self, random, is_files, is_partitioned, merges):
        """`merges` is the weight of that mode, against 3 for an append."""
        self._random = random
        self._modes = ["append"] * 3 + ["overwrite"]
        self._modes += ["overwrite_partitions"] * 3 * (is_partitioned or not is_files) + ["merge"] * merges
        self._merges, self._is_partitioned = merges, is_partitioned
        self._usual_mode = random.choice(self._modes)
        self._numbers = itertools.count(1)
        self.last_runs = {}

    def _chance(self, share):
        return self._random.random() < share

    def note(self, step):
        if isinstance(step, Publish) and all(None not in row for row in step.rows):
            self.last_runs[step.batch] = step

    def any(self, quarantined):
        """`quarantined` are the batches that a replay can name."""
        if quarantined and self._chance(0.25):
            return self.replay(quarantined)
        if self.last_runs and self._chance(0.55):
            return self.rerun(self.last_runs[self._random.choice(list(self.last_runs)[-4:])])
        return self._publish(f"b{next(self._numbers)}")

    def replay(self, quarantined):
        names = ()
        if len(quarantined) > _MOST_BATCHES_IN_A_REPLAY or self._chance(0.2):
            names = self._random.sample(sorted(quarantined), min(len(quarantined), self._random.randint(1, 2)))
        merge = self._merge() if self._merges and self._chance(0.1) else None
        return Replay(self._random.choice([1, 0, 0, -1, -1]), self._chance(0.3), tuple(names), merge)

    def rerun(self, step):
        change = self._random.choice(["nothing", "rows", "rows", "rule", "rule", "no rows", "mode", "everything"])
        if change == "rows":
            staying = [row for row in step.rows if self._chance(0.5)]
            fresh = [row for row in self._rows(step.mode, step.days) if row.id not in {old.id for old in staying}]
            return replace(step, rows=(*staying, *fresh))
        if change == "rule":
            return replace(step, least=self._random.choice([n for n in (-1, 0, 1, 2, 3) if n != step.least]))
        if change == "no rows":
            return replace(step, rows=())
        if change == "mode":
            return replace(self._publish(step.batch, self._random.choice(self._modes)), rows=step.rows)
        return self._publish(step.batch) if change == "everything" else step

    def _merge(self):
        return Merge(ordered=self._chance(0.75), deletes=self._chance(0.6))

    def _publish(self, batch, mode=None):
        mode = mode or (self._usual_mode if self._chance(0.6) else self._random.choice(self._modes))
        days = ()
        # Stated partitions would also partition a new target.
        if mode == "overwrite_partitions" and self._is_partitioned and self._chance(0.5):
            days = tuple(sorted(self._random.sample(DAYS, self._random.randint(1, 2))))
        return Publish(
            batch,
            self._rows(mode, days),
            mode,
            unique=mode != "merge" and self._chance(0.35),
            days=days,
            merge=self._merge() if mode == "merge" else None,
            allow_empty=self._chance(0.3),
        )

    def _rows(self, mode, days):
        random, rows = self._random, []
        days = days if days and self._chance(0.85) else random.sample(DAYS, 2)
        for id in random.sample(_KEYS, random.randint(2, 5)):
            qty, op = random.choice([-1, 0, 0, 1, 2, 2, 2]), random.choice("UUUD")
            rows.append(Row(id, qty, random.choice(days), random.randint(1, 12), op, f"r{next(self._numbers)}"))
        if self._chance(0.15):
            rows.append(rows[0])
        if mode == "merge" and self._chance(0.35):
            rows.append(rows[1]._replace(seq=random.randint(1, 12), qty=2, tag=f"r{next(self._numbers)}"))
        if mode == "merge" and self._chance(0.06):
            rows[-1] = rows[-1]._replace(qty=9, id=None)
        return tuple(rows)
