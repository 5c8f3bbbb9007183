"""Takes random steps with the product, and compares what it then reads with the model."""

import os
import re
import signal
import time
from collections import Counter
from contextlib import suppress
from random import Random

from tests.protocol import model
from tests.protocol.interruptions import Try, watching
from tests.protocol.loads import Load, perform
from tests.protocol.model import Invalid, Publish, Row, Unstated, World
from tests.protocol.places import Folder
from tests.protocol.steps import Steps

LEASE = 0.3
_STEPS_FOR_A_TARGET = 24
# The only causes for which a step may fail, and how the error names each. `_causes` says when each applies.
REFUSALS = {
    "outside the partitions": r"outside",
    "NULL key": r"NULL.*not_null|not_null.*NULL",
    "NULL order": r"NULL",
    "tie": r"tie.*(unique|not_exists_in)",
    "key twice in the table": r"several rows for",
    "compacted target folder": r"compact",
    "would empty the target": r"allow.empty",
    "cannot be restored": r"no longer has what was there before",
    "late rows": r"comes? late|a replay has moved",
    "nothing to replay": r"does not exist|has no rows of suite",
}


def run_sequences(engines, folder, kind, steps, signals=0.0, theirs=False):
    """`signals` is the share of kills and stalls that a real process suffers. It needs Sail.

    With `theirs`, another program has made the target, so its rows get no marks.
    """
    steps = int(os.environ.get("DQ_STEPS", steps))
    seed = int(os.environ.get("DQ_SEED", 0))
    signals = signals and float(os.environ.get("DQ_SIGNALS", signals))
    counts, failures, began = Counter(), [], time.monotonic()
    with watching(LEASE):
        while counts["steps"] < steps:
            sequence = Sequence(engines, folder / str(seed), kind, seed, counts, signals)
            if theirs:
                sequence.make_target()
            try:
                sequence.run(min(_STEPS_FOR_A_TARGET, steps - counts["steps"]))
            except Unstated:  # a stalled step came last, in a state for which nothing is stated
                counts["sequences cut short"] += 1
            except Exception as error:
                error.add_note("\n".join([f"To repeat: DQ_SEED={seed} DQ_STEPS={_STEPS_FOR_A_TARGET}", *sequence.log]))
                if not os.environ.get("DQ_KEEP_GOING"):
                    raise
                failures.append("\n".join([repr(error)[:1500], *error.__notes__]))
            seed += 1
    seconds = (time.monotonic() - began) / counts["steps"]
    summary = f"{kind.__name__}: {seconds:.2f} s a step; " + ", ".join(
        f"{n} {what}" for what, n in sorted(counts.items())
    )
    assert not failures, "\n\n".join([summary, *failures])
    refused = sum(n for what, n in counts.items() if what.startswith("refused"))
    assert refused <= 2 + counts["steps"] / 3, f"too many steps were refused. {summary}"
    return summary


class Sequence:
    """The life of one target."""

    def __init__(self, engines, folder, kind, seed, counts, signals):
        self._random = random = Random(f"{kind.__name__} {seed}")
        self._engines, self._counts, self._signals = engines, counts, signals
        quarantine, is_partitioned = random.choice([kind, Folder]), random.random() < 0.7
        self._load = Load(next(iter(engines.values())), folder, kind, quarantine, is_partitioned)
        merges = 0 if kind.is_files else 3
        self._steps = Steps(random, kind.is_files, is_partitioned, merges)
        self._worlds = {World()}
        self._has_files = kind.is_files or quarantine.is_files
        self._is_torn = False  # a commit to a folder may be half done, until the next step that succeeds
        self._retries = []
        self._changes = 20  # as in the last whole step
        self.log = [f"{kind.__name__}, quarantine {quarantine.__name__}, partitioned {is_partitioned}"]

    def make_target(self):
        kinds = ["BIGINT", "BIGINT", "VARCHAR(99)", "BIGINT", "VARCHAR(99)", "VARCHAR(99)"]
        columns = ", ".join(f"CAST(NULL AS {kind}) AS {name}" for name, kind in zip(Row._fields, kinds, strict=True))
        is_database = "jdbc" in self._load.target.location
        self._load.target.create(
            f"SELECT {columns if is_database else columns.replace('VARCHAR(99)', 'STRING')} LIMIT 0"
        )

    def run(self, steps):
        end = self._counts["steps"] + steps
        while self._counts["steps"] < end:
            luck = self._random.random()
            if self._retries and (luck < 0.5 or end - self._counts["steps"] <= len(self._retries)):
                killed = self._retries.pop(0)
                self._complete(self._stated(lambda: self._retry(killed)))  # noqa: B023
            elif luck > 0.92 and not self._is_torn:
                self._compact()
            else:
                step = self._stated(self._any_step)
                self._random.choices([self._complete, self._kill, self._stall], [6, 2, 2])[0](step)

    # Choosing steps.

    def _any_step(self):
        quarantined = set.intersection(*({held.batch for held in world.quarantine} for world in self._worlds))
        return self._steps.any(quarantined)

    def _retry(self, step):
        if self._random.random() < 0.6:
            return step
        return self._steps.rerun(step) if isinstance(step, Publish) else self._any_step()

    def _stated(self, draw, worlds=()):
        for number in range(1000):
            step = draw() if number < 20 else self._any_step()
            with suppress(Unstated):
                for world in worlds or self._worlds:
                    with suppress(Invalid):
                        model.after(world, step)
                self._steps.note(step)
                return step
        raise AssertionError("no step has a stated result")

    def _begin(self, how, step):
        engine = self._random.choice(sorted(self._engines))
        self._counts.update(["steps", getattr(step, "mode", "replay")])
        self.log.append(f"{how} on {engine}: {_short(step)}")
        return engine

    # Taking them.

    def _complete(self, step):
        engine = self._begin("run", step)
        with Try() as attempt:
            result = perform(self._engines[engine], self._load.gate, step)
        self._judge(step, result)
        if not isinstance(result, Exception):
            self._changes = len(attempt.changes)
        return result

    def _compact(self):
        self._counts.update(["steps", "compactions"])
        for place in self._random.choice([["target"], ["quarantine"], ["quarantine"], ["target", "quarantine"]]):
            self.log.append(f"compact the {place}")
            if getattr(self._load, place).exists():
                getattr(self._load, place).compact()
            if place == "target" and self._load.target.is_files:
                self._worlds = set(map(model.compacted, self._worlds))
        self._observe(self._worlds)

    def _moment(self):
        """The later changes of a step are those of its commit."""
        return int(self._random.triangular(0, self._changes, self._changes * 0.75))

    def _signalled(self, step, sent):
        """A real process, which gets the signal at a change or a little later, as in the midst of a table's write."""
        from tests.job.victim import Worker

        worker, number, delay = Worker(LEASE), self._moment(), self._random.choice([0, self._random.uniform(0, 0.04)])
        self.log.append(f"  {sent.name} {delay:.3f} s after change {number}")
        worker.begin(perform, self._load.gate, step, number=number, signal=sent, delay=delay)
        return worker

    def _kill(self, step):
        engine = self._begin("kill", step)
        result = None
        if engine == "sail" and self._random.random() < self._signals:
            with self._signalled(step, signal.SIGKILL) as worker:
                result = worker.result()
            self._counts["kills by SIGKILL"] += result is None
        else:
            with Try(self._moment(), Try.kill) as attempt:
                result = perform(self._engines[engine], self._load.gate, step)
            if attempt.was_interrupted:
                self._log_change(attempt)
                result = None
        if result is not None:
            self._judge(step, result)
            return
        self._counts["kills"] += 1
        self._retries.append(step)
        self._interrupted(step)

    def _interrupted(self, step):
        self._is_torn = self._has_files
        self._observe({found for world in self._worlds for found in model.after_kill(world, step)})

    def _stall(self, step):
        """Another step, most often the retry, runs to its end. Then this one goes on."""
        engine, before, meanwhile = self._begin("stall", step), self._worlds, []

        def overtake():
            self._counts["stalls"] += 1
            self._interrupted(step)
            is_retry = self._random.random() < 0.75
            other = self._stated(lambda: self._retry(step) if is_retry else self._any_step())
            meanwhile.extend([other, self._complete(other)])

        def action(attempt):
            self._log_change(attempt)
            with attempt.stalled():
                try:
                    overtake()
                except Exception as error:  # the stalled job would take it for its own
                    meanwhile.append(error)

        if engine == "sail" and self._random.random() < self._signals:
            with self._signalled(step, signal.SIGSTOP) as worker:
                if worker.stops():
                    self._counts["stalls by SIGSTOP"] += 1
                    overtake()
                    worker.resume()
                result = worker.result()
        else:
            with Try(self._moment(), action):
                result = perform(self._engines[engine], self._load.gate, step)
        if len(meanwhile) == 1:
            raise meanwhile[0]
        if meanwhile:
            self._judge_resumed(step, result, before, *meanwhile)
        else:
            self._judge(step, result)

    def _log_change(self, attempt):
        change = attempt.changes[attempt.number].replace(f"{self._load.gate.folder}/", "")
        self.log.append(f"  before change {attempt.number}: {change[:200]}")

    # Comparing.

    def _judge(self, step, result):
        self.log.append(f"  -> {result!r}"[:500])
        if isinstance(result, Exception):
            causes = {cause for world in self._worlds for cause in self._causes(world, step)}
            named = sorted(cause for cause in causes if re.search(REFUSALS[cause], str(result)))
            assert named, f"{result}\nIt may fail only for: {causes}\n{getattr(result, '__notes__', [''])[0]}"
            self._counts[f"refused ({named[0]})"] += 1
            self._observe({found for world in self._worlds for found in model.recovered(world)})
            return
        worlds = _after(self._worlds, step)
        assert worlds, "the step had to fail"
        # A replay that has nothing to do need not take the locks.
        self._is_torn = self._is_torn and not isinstance(step, Publish) and not result.rows_moved
        kept, dropped = self._observe(worlds)
        if isinstance(step, Publish):
            rows_dropped = sum(batch == step.batch for _, batch in dropped) if step.rows else 0
            assert (result.rows_kept, result.rows_dropped) == (len(step.rows) - rows_dropped, rows_dropped)
            self._load.target.confirm(kept)

    def _judge_resumed(self, step, result, before, other, other_result):
        self.log.append(f"resumed -> {result!r}"[:500])
        batches = {getattr(each, "batch", None) for each in (step, other)}
        was_retried = isinstance(step, Publish) and len(batches) == 1 and not isinstance(other_result, Exception)
        if isinstance(result, Exception):
            self._counts["stalled tries that failed"] += 1
            if was_retried:
                self._observe(self._worlds)
                return
            self._retries.append(step)
            worlds = self._worlds
            if isinstance(other_result, Exception):
                # A step that is refused never takes the quarantine's lock, so this one got as far as a killed one can.
                worlds = {found for world in before for found in model.after_kill(world, step)}
            self._observe({found for world in worlds for found in model.recovered(world)})
            return
        # It had committed before it stalled, or it does so now, which it must not after its retry.
        first = _after(before, step)
        if not isinstance(other_result, Exception):
            first = _after(first, other)
        self._observe(first if was_retried else first | _after(self._worlds, step))

    def _causes(self, world, step):
        load = self._load
        try:
            model.after(world, step)
        except Invalid as invalid:
            yield invalid.args[0]
            if step.mode == "merge":  # a batch can be wrong in several ways
                yield from ("tie", "cannot be restored")
        if model.merges_into_a_doubled_key(world, step):
            yield "key twice in the table"
        if load.target.is_files and model.must_split_foreign_files(world, step):
            yield "compacted target folder"
        if model.removes_late_rows(world, step):
            yield "late rows"
        if isinstance(step, Publish):
            may_keep_none = step.unique or all(row.qty < step.least for row in step.rows)
            if may_keep_none and not step.allow_empty and any(held.batch == step.batch for held in world.target):
                yield "would empty the target"
        elif not (load.target.exists() and load.quarantine.exists()) or set(step.batches) - {
            held.batch for held in world.quarantine if held not in world.moving
        }:
            yield "nothing to replay"

    def _observe(self, worlds):
        seen = self._load.visible
        self.log.append(f"  target {_tags(seen[0])}; quarantine {_tags(row for row, _ in seen[1])}")
        if not self._is_torn:
            self._worlds = {world for world in worlds if world.visible == seen}
            expected = {f"{_tags(w.visible[0])}; {_tags(row for row, _ in w.visible[1])}" for w in worlds}
            assert self._worlds, f"the model expects one of: {sorted(expected)[:6]}"
            return seen
        # Rows that the step leaves alone are all there, and no row is there more often than before or after it.
        self._worlds = worlds
        for part, place in enumerate([self._load.target, self._load.quarantine]):
            if not place.is_files:
                self._worlds = {world for world in self._worlds if world.visible[part] == seen[part]}
                assert self._worlds, "a table is the old one or the new one"
                continue
            least = most = None
            for world in worlds:
                rows = Counter(world.visible[part])
                least, most = (rows, rows) if least is None else (least & rows, most | rows)
            found = Counter(seen[part])
            assert found <= most, f"rows are doubled or strange: {found - most}"
            # The rows of a batch that is being written may be absent for now.
            busy = {
                held.row for world in worlds for held in world.target + world.quarantine if self._is_busy(held, world)
            }
            missing = [row for row in least - found if (row[0] if part else row) not in busy]
            assert not missing, f"rows of other batches are missing: {missing}"
        return seen

    @staticmethod
    def _is_busy(held, world):
        return held.batch in world.killed or any(moving.batch == held.batch for moving in world.moving)


def _after(worlds, step):
    found = set()
    for world in worlds:
        with suppress(Invalid):
            found |= model.after(world, step)
    return found


def _tags(rows):
    return " ".join(sorted(row.tag for row in rows))


def _short(step):
    if not isinstance(step, Publish):
        return repr(step)
    options = {name: value for name, value in vars(step).items() if value and name not in ("batch", "rows", "mode")}
    rows = " ".join(f"{row.tag}({row.id},q{row.qty},{row.day},s{row.seq},{row.op})" for row in step.rows)
    return f"{step.batch} {step.mode} {options | {'least': step.least}} {rows}"
