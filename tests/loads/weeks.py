"""Random weeks in the life of a gate with default settings.

Each kind of week plays the user, who writes rows and starts runs. Its judge knows those rows and which runs were green,
and nothing of ledgers. Every step is a plain one, so none may be refused.
"""

import itertools
import os
import shutil
import time
from collections import Counter
from datetime import timedelta
from random import Random

from tests.loads.gates import Gate, day, write_csv

_STEPS_OF_A_WEEK = 25


class Week:
    header = "id,qty,at"
    edits = ()  # of the source: names of methods

    def __init__(self, spark, folder, kind, random):
        self.random, self.folder, self.log = random, folder, []
        self.gate = Gate(spark, folder, kind, **self.arguments())
        self.today, self.runs, self._ids, self._minutes = 1, [], itertools.count(1), itertools.count(1)
        self.begin()

    def step(self):
        steps = {"scheduled": 4, "manual": 2, "clear": 3, "backfill": 2, "replay": 1, "lose_history": 0.5, "drop": 0.7}
        steps |= dict.fromkeys(self.edits, 5 / len(self.edits))
        (name,) = self.random.choices(list(steps), steps.values()) if self.runs else ["scheduled"]
        self.log.append(name)
        getattr(self, name)()
        return name

    def new_row(self, at=None):
        at = at or day(self.today) + timedelta(minutes=next(self._minutes))
        return str(next(self._ids)), self.random.choice([5, 5, 5, 0]), f"{at:%Y-%m-%d %H:%M:%S}"

    def new_rows(self):
        return [self.new_row() for _ in range(self.random.randint(1, 3))]

    def scheduled(self):
        self.today += self.random.choice([1, 1, 2])  # a day that is left out may be backfilled
        self.next_day()
        self.run(day(self.today))

    def manual(self):
        self.run(day(self.today) + timedelta(minutes=next(self._minutes)))

    def clear(self):
        self.run(self.random.choice(self.runs))

    def backfill(self):
        self.run(day(self.random.randint(1, self.today)), is_backfill=True)

    def run(self, at, is_backfill=False):
        self.log[-1] += f" {at:%d %H:%M}"
        self.before_run(at)
        self.gate.run(at, is_backfill=is_backfill, is_scheduled=not (at.hour or at.minute))
        self.judge_run(at, is_first=at not in self.runs and not is_backfill)
        self.runs.append(at)

    def replay(self):
        if self.gate.target.exists() and self.gate.quarantine.exists():
            before = self.seen()
            self.gate.replay()
            assert self.seen() == before

    def lose_history(self):
        self.gate.history.unlink(missing_ok=True)

    def drop(self):
        self.gate.target.drop()
        self.after_drop(set(self.seen()))

    def seen(self):
        """How often each id is in the target or the quarantine."""
        return Counter(" ".join(self.gate.ids).split())

    def next_day(self):
        pass

    def before_run(self, at):
        pass


class DailyFolders(Week):
    """The README's gate. A run that finds rows leaves exactly those of its day."""

    edits = ("late_file", "correct", "empty")

    def arguments(self):
        return {"source": self.folder / "landing/{ds}"}

    def begin(self):
        self.files, self.due = {}, {}

    def before_run(self, at):
        if at.date() not in self.files:
            id, _, time = self.new_row()
            self.save(at.date(), [[(id, 5, time), *self.new_rows()]])

    def save(self, date, files):
        self.files[date] = files
        shutil.rmtree(self.folder / f"landing/{date}", ignore_errors=True)
        for number, rows in enumerate(files):
            write_csv(self.folder / f"landing/{date}/{number}.csv", rows, self.header)
        self.log.append(f"  {date}: {files}")

    def _some_day(self):
        return self.random.choice(sorted(self.files))

    def late_file(self):
        date = self._some_day()
        if any(self.files[date]):
            self.save(date, [*self.files[date], self.new_rows()])

    def correct(self):
        """The first row stays, or else a trigger by hand could not be told from a load of other rows."""
        date = self._some_day()
        rows = [row for file in self.files[date] for row in file]
        changed = [(id, self.random.choice([0, 7]), at) for id, _, at in rows[1:] if self.random.random() < 0.8]
        self.save(date, [[*rows[:1], *changed]])

    def empty(self):
        self.save(self._some_day(), [[]])

    def judge_run(self, at, is_first):
        if rows := [row for file in self.files[at.date()] for row in file]:
            self.due[at.date()] = {row[0] for row in rows}
        assert self.seen() == Counter(id for ids in self.due.values() for id in ids)

    def after_drop(self, left):
        self.due = {date: ids & left for date, ids in self.due.items()}


class DailyPartitions(DailyFolders):
    header = "id,qty,at,day"

    def arguments(self):
        return {**super().arguments(), "mode": "overwrite_partitions", "partition_by": "day"}

    def save(self, date, files):
        super().save(date, files)
        for number, rows in enumerate(files):
            write_csv(self.folder / f"landing/{date}/{number}.csv", [(*row, date) for row in rows], self.header)


class OnePath(Week):
    """A file that is replaced, or grows. Whichever run reads it loads what it holds then."""

    edits = ("grow",)

    def arguments(self):
        return {"source": self.folder / "latest.csv"}

    def begin(self):
        self.due = set()

    def save(self, rows):
        self.rows = rows
        write_csv(self.folder / "latest.csv", rows, self.header)
        self.log.append(f"  {rows}")

    def next_day(self):
        self.save(self.new_rows())

    def grow(self):
        self.save([*self.rows, *self.new_rows()])

    def judge_run(self, at, is_first):
        self.due |= {row[0] for row in self.rows}
        assert self.seen() == Counter(self.due)

    def after_drop(self, left):
        self.due = left


class ByColumn(Week):
    """A new run takes all rows that the source has. A clear or a backfill may leave new ones to the next."""

    edits = ("late", "tied", "far", "add", "expire", "empty")

    def arguments(self):
        lookback = self.random.choice([{}, {}, {"lookback": "1d"}])
        return {"source": {"path": str(self.folder / "raw.csv"), "incremental": "at", **lookback}}

    def begin(self):
        self.rows, self.all_rows, self.due = [], [], set()

    def save(self, new, staying=None):
        self.rows = [*(self.rows if staying is None else staying), *new]
        self.all_rows += new
        self.write(new)
        self.log.append(f"  {self.rows}")

    def write(self, new):
        write_csv(self.folder / "raw.csv", self.rows, self.header)

    def add(self):
        self.save(self.new_rows())

    next_day = add

    def late(self):
        self.save([self.new_row(day(self.today) - timedelta(hours=self.random.randint(1, 100)))])

    def tied(self):
        times = [row[2] for row in self.all_rows]
        self.save([(*self.new_row()[:2], self.random.choice([max(times), times[-1], self.random.choice(times)]))])

    def far(self):
        self.save([self.new_row(day(30_000))])

    def expire(self):
        self.save([], self.rows[len(self.rows) // 2 :])

    def empty(self):
        self.save([], [])

    def judge_run(self, at, is_first):
        seen, in_source = self.seen(), {row[0] for row in self.rows}
        assert max(seen.values(), default=1) == 1, "a row is doubled"
        assert self.due | (in_source if is_first else set()) <= set(seen) <= self.due | in_source
        self.due = set(seen)

    def after_drop(self, left):
        self.due = left


class ByFiles(ByColumn):
    edits = ("late", "add", "expire", "touch")

    def arguments(self):
        return {"source": {"path": str(self.folder / "raw"), "incremental": True}}

    def begin(self):
        super().begin()
        self.files = {}

    def write(self, new):
        if new:
            self.files[write_csv(self.folder / f"raw/{new[0][0]}.csv", new, self.header)] = new

    def expire(self):
        for file in list(self.files)[: len(self.files) // 2]:
            file.unlink()
            del self.files[file]
        self.save([], [row for rows in self.files.values() for row in rows])

    def touch(self):
        os.utime(self.random.choice(list(self.files)), (0, self.random.randint(1, 10**9)))


class Changes(Week):
    """Each day's changes to a few keys. The table is what the loaded days add up to, whatever their order."""

    header = "id,qty,version,op"
    edits = ("late_change",)
    is_ordered = True

    def arguments(self):
        merging = {"mode": "merge", "key": ["id"], "delete_when": "op = 'D'"}
        return {
            "source": self.folder / "landing/{ds}.csv",
            **merging,
            "merge_order": (self.is_ordered and "version") or None,
        }

    def begin(self):
        self.files, self.loaded, self.replayed, self.versions = {}, {}, set(), set()

    def change(self, id, date):
        version = self.random.choice([n for n in range(1, 2000) if n not in self.versions][: 10 * date.day])
        self.versions.add(version)
        return str(id), self.random.choice([5, 6, 7, 8, 0]), version, self.random.choice("UUUD")

    def save(self, date, rows):
        self.files[date] = rows
        write_csv(self.folder / f"landing/{date}.csv", rows, self.header)
        self.log.append(f"  {date}: {rows}")

    def before_run(self, at):
        if at.date() not in self.files:
            self.save(at.date(), [self.change(id, at.date()) for id in self.random.sample(range(1, 8), 3)])

    def late_change(self):
        date = self.random.choice(sorted(self.files))
        if free := [id for id in range(1, 8) if str(id) not in {row[0] for row in self.files[date]}]:
            self.save(date, [*self.files[date], self.change(self.random.choice(free), date)])

    def judge_run(self, at, is_first):
        self.loaded[at.date()] = self.files[at.date()]
        newest = {}
        for date, rows in self.loaded.items():
            for id, qty, version, op in (row for row in rows if row[1]):
                newest[id] = max(newest.get(id, ()), (version if self.is_ordered else date, qty, op))
        table = sorted(f"{id}:{qty}" for id, (_, qty, op) in newest.items() if op != "D")
        assert self.gate.rows()[0].split() == table
        quarantined = Counter(self.gate.rows("version")[1].split())
        assert max(quarantined.values(), default=1) == 1
        assert {str(row[2]) for rows in self.loaded.values() for row in rows if not row[1]} <= set(quarantined)

    def replay(self):
        """The gate's own rule lets no row pass."""
        if self.gate.target.exists() and self.gate.quarantine.exists():
            before = self.gate.rows()
            self.gate.replay(*self.gate.arguments["rules"])
            assert self.gate.rows() == before

    def after_drop(self, left):
        self.loaded = {}


class UnorderedChanges(Changes):
    is_ordered = False

    def after_drop(self, left):
        """A run by hand ranks by when it first loads, so whoever reloads old days does that with scheduled runs."""
        super().after_drop(left)
        self.runs = [at for at in self.runs if not (at.hour or at.minute)]


APPENDING = [DailyFolders, ByColumn, OnePath, ByFiles, DailyPartitions]
MERGING = [Changes, UnorderedChanges]


def live_through(spark, folder, weeks, steps):
    """`weeks` are pairs of a kind of week and a kind of target, which take turns."""
    steps, first = int(os.environ.get("DQ_STEPS", steps)), int(os.environ.get("DQ_SEED", 0))
    length = min(_STEPS_OF_A_WEEK, -(-steps // len(weeks)))
    counts, failures, began = Counter(), [], time.monotonic()
    for seed in range(first, first + -(-steps // length)):
        week_kind, kind = weeks[seed % len(weeks)]
        week = week_kind(spark, folder / str(seed), kind, Random(seed))
        try:
            for _ in range(length):
                counts[week.step()] += 1
        except Exception as error:
            error.add_note("\n".join([f"DQ_SEED={seed}: {week_kind.__name__} into {kind.__name__}", *week.log]))
            if not os.environ.get("DQ_KEEP_GOING"):
                raise
            failures.append("\n".join([repr(error)[:1500], *error.__notes__]))
            print(failures[-1], flush=True)
    summary = f"{counts.total()} steps in {time.monotonic() - began:.0f} s: {dict(counts.most_common())}"
    assert not failures, f"{len(failures)} weeks failed. {summary}"
    return summary
