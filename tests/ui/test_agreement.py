"""After random checks, reruns, decisions and failures, every view tells the state that a plain model expects."""

import os
import random
import re
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

import pytest

from airflow_dq.history import _acceptances, _waivers
from tests.history.gates import Gate, let_time_pass

BADGE = r'<span class="badge (\w+)">'


@dataclass
class Day:
    """One batch, as its last try left it. Times are hours on the model's clock."""

    first_ran: int
    ran: int = 0
    verdict: str = ""
    is_published: bool = False
    incidents: frozenset = frozenset()
    is_accepted: bool = False
    is_rejected: bool = False
    failed_rules: int = 0
    crashed: int | None = None
    checked: object = None


class Model:
    def __init__(self):
        self.days, self.clock, self.waiver = {}, 0, None  # its first day, and its end

    def is_waived(self, day=None):
        return bool(self.waiver) and self.clock < self.waiver[1] and (day is None or day >= self.waiver[0])

    def state(self):
        newest = max(self.days)

        def is_open(day, ran):
            return day == newest or self.clock - ran < 7 * 24

        days, last = self.days.items(), self.days[newest]
        if any(d.verdict == "halt" and is_open(n, d.ran) and (n == newest or not d.is_rejected) for n, d in days):
            return "halt"
        if any(d.crashed is not None and is_open(n, d.crashed) for n, d in days):
            return "error"
        if any(d.verdict not in ("", "halt") and not d.is_published and is_open(n, d.ran) for n, d in days):
            return "unpublished"
        if not last.is_accepted and last.incidents - ({"strict"} if self.is_waived(newest) else set()):
            return "incident"
        interval = 24 * sorted(b - a for a, b in pairwise(sorted(self.days)))[-2]
        if self.clock - last.first_ran >= 1.5 * interval:
            return "overdue"
        return "waived" if self.is_waived() else last.verdict

    def results(self):
        """How many rule results failed, and how many there are."""
        crashes = 2 * sum(day.crashed is not None for day in self.days.values())
        judged = [day for day in self.days.values() if day.verdict]
        return crashes + sum(day.failed_rules for day in judged), crashes + 2 * len(judged)


class Team:
    """Does each step to the product and to the model."""

    def __init__(self, site, luck):
        self.site, self.luck, self.model = site, luck, Model()
        self.gate = Gate(site.store, on_incident=luck.choice(["pass", "warn"]))
        for day in range(9):
            self.run(day)

    def run(self, number, strict=0, lenient=0, fails=False):
        checked = self.gate.run(number, fails, strict=strict, lenient=lenient)
        day = self.model.days.setdefault(number, Day(self.model.clock))
        day.incidents = frozenset(rule.name for rule in checked.report.rules if rule.incident)
        warns = strict or ("lenient" in day.incidents and self.gate.suite.on_incident == "warn")
        day.verdict = "halt" if strict and not self.model.is_waived(number) else "warn" if warns else "pass"
        day.is_accepted = day.is_accepted and not day.incidents and day.verdict != "halt"
        day.ran, day.is_published, day.is_rejected, day.crashed = self.model.clock, not fails, False, None
        day.checked, day.failed_rules = checked, bool(strict) + ("lenient" in day.incidents)
        assert checked.report.verdict == day.verdict

    def _run_somehow(self, day):
        self.run(day, *self.luck.choice([(), (), (), (1,), (0, 500), (0, 500), (0, 0, True)]))

    def _some(self, condition=lambda day: True):
        found = [number for number, day in self.model.days.items() if condition(day)]
        return self.luck.choice(found) if found else None

    def next_day(self):
        self._run_somehow(max(self.model.days) + 1)

    def rerun(self):
        self._run_somehow(self._some())

    def repair(self):
        for number, day in list(self.model.days.items()):
            if day.crashed is not None or day.verdict == "halt" or not day.is_published:
                self.run(number)

    def crash(self):
        number = self.luck.choice([self._some(), max(self.model.days) + 1])
        self.gate.crash(number)
        self.model.days.setdefault(number, Day(self.model.clock)).crashed = self.model.clock

    def publish_again(self):
        number = self._some(lambda day: day.verdict == "pass" and not day.is_published)
        if number is not None:
            self.gate.publish(self.model.days[number].checked)
            self.model.days[number].is_published = True

    def decide(self):
        number = self._some(lambda day: day.checked and day.checked.report.verdict == "halt")
        if number is not None:
            day, approves = self.model.days[number], self.luck.random() < 0.5
            self.gate.decide(day.checked, approves)
            day.verdict, day.is_published, day.is_rejected = "warn" if approves else "halt", approves, not approves

    def waive(self):
        number = self._some(lambda day: day.verdict)
        form = {"rule": "strict", "until": "30h", "since": self.gate.origin(number).at.isoformat(), "reason": "r"}
        assert self.site.post("/waive", check=self.model.days[number].checked.entry, **form).status_code == 303
        self.model.waiver = (number, self.model.clock + 30)

    def end_waiver(self):
        for waiver in _waivers.matching(self.site.store):
            self.site.post("/end-waiver", waiver=waiver.id)
        self.model.waiver = None

    def accept(self):
        day = self.model.days[max(self.model.days)]
        if day.incidents and day.checked.report.verdict != "halt" and "lenient" in day.incidents:
            assert self.site.post("/accept", check=day.checked.entry, reason="r").status_code == 303
            day.is_accepted = True

    def undo(self):
        for acceptance in _acceptances.matching(self.site.store):
            self.site.post("/undo-acceptance", acceptance=acceptance.id)
        for day in self.model.days.values():
            day.is_accepted = False

    def wait(self):
        hours = self.luck.choice([11, 23, 47, 199])
        let_time_pass(self.site.store, timedelta(hours=hours))
        self.model.clock += hours

    STEPS = (*[next_day] * 4, rerun, rerun, repair, repair, crash, publish_again, decide, decide)
    STEPS += (waive, end_waiver, accept, accept, undo, wait, wait)


@pytest.mark.parametrize("seed", range(int(os.environ.get("DQ_STATE_SEEDS", 2))))
def test_every_view_agrees_with_the_model(site, cli, seed):
    team, series = Team(site, random.Random(seed)), {"suite": "orders", "dataset": "orders"}

    def badge(after, path, **query):
        return re.search(BADGE, site.get(path, **query).text.partition(after)[2])[1]

    for _ in range(25):
        step = team.luck.choice(Team.STEPS)
        step(team)
        state, (failed, results) = team.model.state(), team.model.results()
        print(step.__name__, state)
        heading = cli("history --history", site.store.file).stdout.splitlines()[0].rpartition(": ")[2]
        told = {
            "overview": badge("<h2>Tables", "/"),
            "filter": badge("<h2>Tables", "/", state=state),
            "DAG's tab": badge("<h2>Tables", "/dag", dag_id="ours"),
            "run's tab": badge("the table now", "/run", dag_id="ours", run_id="scheduled__0"),
            "suite": badge("<h1>", "/suite", **series),
            "scorecard": badge("<h2>By table", "/scorecard", days=90, until="2026-03-01"),
            "command": {"halted": "halt", "not published": "unpublished"}.get(heading, heading),
        }
        assert told == dict.fromkeys(told, state)
        assert f"{results - failed} of {results} results" in site.text("/scorecard", days=90, until="2026-03-01")
        on_the_page = re.findall(r'"Failed in">(\d+) check', site.get("/suite", **series).text)
        with site.store.transaction() as connection:
            in_the_view = connection.exec_driver_sql(
                "SELECT count(*) FROM dq_results WHERE outcome <> 'pass' OR incident"
            )
            assert (sum(map(int, on_the_page)), in_the_view.scalar()) == (failed, failed)
