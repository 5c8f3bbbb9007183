"""Times the contenders in turn in one session, checks that their counts agree, and prints our ratios."""

import argparse
import logging
import os
import statistics
import time

from airflow_dq._launch.sessions import session
from benchmarks import workloads
from benchmarks.contenders import by_hand, cuallee, deequ, floor, great_expectations, ours, soda, tuned

# For each workload, the others and the ratio that we aim for.
ON_SPARK = {
    "rows": {soda: 0.75, great_expectations: 0.25, cuallee: None, tuned: None, floor: 1.5},
    "simple": {soda: 0.25, floor: None},
    "keys": {soda: 0.7, tuned: None},
    "wide": {soda: 0.25, floor: None},
    "split": {by_hand: 0.85, floor: None},
    "many": {floor: 3},
    "watch": {floor: 2},
}
ON_SAIL = {"rows": {by_hand: 1.3}, "keys": {by_hand: 1.3}, "watch": {floor: None}}
WITH_DEEQU = {name: {deequ: 0.7} for name in ("rows", "keys", "watch")}


def race(name: str, work: workloads.Workload, others: dict, rounds: int) -> None:
    seconds: dict = {contender: [] for contender in [ours, *others]}
    for _ in range(rounds + 1):
        for contender, times in seconds.items():
            started = time.perf_counter()
            counts = contender(work)
            times.append(time.perf_counter() - started)
            if contender is ours:
                expected = counts
            elif counts not in (None, expected):
                raise SystemExit(f"{name}: {contender.__name__} counts {counts}, and we count {expected}")
    # The first round warms up, unless it is the only one.
    means = {contender: statistics.mean(times[1:] or times) for contender, times in seconds.items()}
    print(f"{name:<10}{'ours':<20}{means[ours]:7.2f} s   {sum(expected):,} violations", flush=True)
    for other, target in others.items():
        ratio = means[ours] / means[other]
        verdict = f"   target {target}: {'met' if ratio <= target else 'MISSED'}" if target else ""
        if other is tuned and soda in means:
            verdict = f"   its own ratio over soda: {means[tuned] / means[soda]:.2f}"
        print(f"{'':<10}{other.__name__:<20}{means[other]:7.2f} s   ratio {ratio:.2f}{verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(ON_SPARK)}, half-bad, hot-key and no-hot-key")
    parser.add_argument("--engine", default="spark", choices=["spark", "sail"])
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--memory", help="of the driver; default: Spark's 1g")
    parser.add_argument("--alone", action="store_true", help="time no others")
    parser.add_argument("--without", nargs="+", default=[], metavar="NAME", help="others to leave out")
    parser.add_argument("--deequ", metavar="FOLDER", help="race Deequ, whose jars are there; it needs Spark 3.5")
    given = parser.parse_args()
    os.environ |= {"SODA_CORE_TELEMETRY_ENABLED": "false", "GX_ANALYTICS_ENABLED": "false"}
    logging.disable(logging.ERROR)
    conf = {"spark.master": "local[2]", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    conf |= {"spark.driver.memory": given.memory} if given.memory else {}
    races = ON_SAIL if given.engine == "sail" else ON_SPARK
    if given.deequ:
        races, conf["spark.driver.extraClassPath"] = WITH_DEEQU, f"{given.deequ}/*"
    print(f"\n{given.engine}, scale {given.scale}")
    with session(given.engine, conf if given.engine == "spark" else {}) as spark:
        for name in given.names or races:
            others = {} if given.alone else races.get(name, {})
            others = {other: target for other, target in others.items() if other.__name__ not in given.without}
            race(name, workloads.load(spark, name, given.scale), others, given.rounds)


if __name__ == "__main__":
    main()
