"""Two jobs start together on one target and quarantine. The result must be that of the winners, one after the other.

DQ_PAIRS is the number of pairs in each test, and DQ_SEED changes how far apart they start.
"""

import itertools
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random

import pytest

from tests.job.victim import Worker
from tests.protocol import model
from tests.protocol.loads import Load, batch, job_of, publish_after
from tests.protocol.model import Merge, Replay, World
from tests.protocol.places import CatalogTable, Delta, Folder, Iceberg, postgresql

EARLIER = batch("z", [1, 2, 9])
BY_SEQ = Merge(ordered=True, deletes=False)
RACES = {
    "one batch twice": (batch("a", [3, 4, 5]), batch("a", [3, 4, 5])),
    "shared keys": (batch("a", [2, 3, 4, 5], unique=True), batch("b", [3, 4, 6, 7], unique=True)),
    "two overwrites": (batch("a", [3, 4, 5], "overwrite"), batch("b", [6, 7, 8], "overwrite")),
    "two merges": (
        batch("a", [2, 3, 4, 5], "merge", (2, 5), merge=BY_SEQ),
        batch("b", [3, 4, 6, 7], "merge", (3, 4), merge=BY_SEQ),
    ),
    "a rerun and a replay": (batch("z", [1, 3, 8]), Replay(0)),
    "two replays": (Replay(0), Replay(0)),
    "one batch with other rows": (batch("a", [3, 4, 5]), batch("a", [4, 6, 7])),
    "shared keys and a replay": (batch("a", [3, 9, 5], unique=True), Replay(0, unique=True, batches=("z",))),
}
# On a new target, there is nothing to replay until the other job has committed.
CASES = [(name, is_new) for is_new in (False, True) for name in RACES if (name, is_new) != ("two replays", True)]


def race(spark, folder, kind, together, quick):
    """`together` takes a function and two lists of its arguments. `quick` are the races of a usual run."""
    random, counts, began = Random(int(os.environ.get("DQ_SEED", 0))), Counter(), time.monotonic()
    cases = [case for case in CASES if not (kind.is_files and case[0] == "two merges")]
    pairs = int(os.environ.get("DQ_PAIRS", 0))
    for number, (name, is_new) in enumerate(itertools.islice(itertools.cycle(cases), pairs) if pairs else quick):
        load = Load(spark, folder / str(number), kind, random.choice([kind, Folder]))
        (start,) = {World()} if is_new else model.after(World(), EARLIER)
        if not is_new:
            load.do(EARLIER)
        steps = random.sample(RACES[name], 2)
        # Both checks end before either publish begins, so each is blind to the other's rows.
        jobs = together(job_of, [(load.gate, step) for step in steps])
        jobs = [replace(job, scratch=f"{job.scratch}{n}") for n, job in enumerate(jobs)]  # as two tasks have
        delays = random.sample([0, random.choice([0, random.uniform(0, 0.2)])], 2)
        results = together(
            publish_after, [(job, load.gate.credentials, d) for job, d in zip(jobs, delays, strict=True)]
        )

        winners = [step for step, result in zip(steps, results, strict=True) if not isinstance(result, Exception)]
        story = f"pair {number}, {name}, new target {is_new}: {results}"
        assert winners, story
        assert load.visible in {world.visible for world in serial(start, winners)}, f"{story}\n{load.ids}"
        counts.update(["pairs", *(f"lost ({name})" for _ in steps[len(winners) :])])
    seconds = (time.monotonic() - began) / counts["pairs"]
    return f"{kind.__name__}: {seconds:.2f} s a pair; " + ", ".join(f"{n} {what}" for what, n in counts.items())


def serial(start, steps):
    for order in itertools.permutations(steps):
        worlds = {start}
        for step in order:
            worlds = {found for world in worlds for found in model.after(world, step)}
        yield from worlds


@pytest.fixture(scope="module")
def processes():
    with Worker() as first, Worker() as second:

        def together(work, arguments):
            for worker, own in zip((first, second), arguments, strict=True):
                worker.begin(work, *own)
            return [first.result(), second.result()]

        yield together


@pytest.fixture
def threads(apache):
    with ThreadPoolExecutor(2) as pool:
        yield lambda work, arguments: list(pool.map(lambda own: work(apache, *own), arguments))


@pytest.mark.parametrize(
    ("kind", "quick"),
    [
        (Folder, [("shared keys", True), ("two overwrites", False), ("two replays", False)]),
        (Delta, [("one batch twice", False), ("two merges", True), ("a rerun and a replay", False)]),
        (Iceberg, [("shared keys", True)]),
    ],
    ids=["Folder", "Delta", "Iceberg"],
)
def test_two_processes_on_sail(sail, processes, tmp_path, kind, quick, say):
    say(race(sail, tmp_path, kind, processes, quick))


@pytest.mark.stack
def test_two_threads_and_a_catalog_table(apache, threads, tmp_path, say):
    say(race(apache, tmp_path, CatalogTable, threads, [("shared keys", True)]))


@pytest.mark.stack
def test_two_threads_and_postgresql(apache, threads, postgres, psql, tmp_path, say):
    say(race(apache, tmp_path, postgresql(postgres, psql), threads, [("shared keys", True)]))
