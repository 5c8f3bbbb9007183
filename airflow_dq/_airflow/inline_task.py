"""What expectations do for the Airflow task in which they run."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import get_current_context

from airflow_dq._airflow import alerts, bundles, events, metrics, reports
from airflow_dq._airflow.work import WorkLocation
from airflow_dq._compat import AirflowFailException
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.report import Halted, Report
from airflow_dq._core.totals import Totals
from airflow_dq._launch.launcher import Launcher

if TYPE_CHECKING:
    from airflow_dq.history._store import HistoryStore

_STATE = "airflow_dq_inline_task"
_log = logging.getLogger("airflow.task")


class HaltedTask(Halted, AirflowFailException):
    """A halt is not retried."""


class InlineTask:
    def __init__(self, context: Any) -> None:
        self.context = context
        self._totals: Totals | None = None
        self._batches: dict[str, int] = {}

    @classmethod
    def current(cls) -> "InlineTask | None":
        try:
            context: Any = get_current_context()
        except RuntimeError:
            return None
        task: InlineTask = context.setdefault(_STATE, cls(context))
        return task

    def next_batch(self, suite: str) -> str:
        """The same in a retry, and another for each call within one try."""
        self._batches[suite] = calls = self._batches.get(suite, 0) + 1
        return reports.once_per_run(self.context) + (f"/{calls}" if calls > 1 else "")

    def is_running(self, function: object) -> bool:
        return getattr(self.context["task"], "python_callable", None) is function

    def require_lasting(self, written: dict[str, ResolvedLocation | None]) -> None:
        folder = Path(self.context["dag"].fileloc).absolute().parent
        for role, location in written.items():
            bundles.require_lasting(role, location, folder, self.context)

    def without_retries(self, halt: Halted) -> Halted:
        return HaltedTask(halt.report)

    def alert_if_it_fails(self, error: Report) -> None:
        """Airflow calls the callback only after the last try, and in the task's own thread."""
        task = self.context["ti"].task
        task.on_failure_callback = [*task.on_failure_callback, lambda context: alerts.notify_of_error(error, context)]

    def keep_for_the_page(self, halted: Report, history: "HistoryStore", entry: int) -> None:
        """The rows that halted exist only in this task, so no command could find examples later."""
        try:
            work = WorkLocation(None, Path.cwd(), self.context["ti"], lambda: Launcher(None, {}))
            history.update(entry, report_path=f"{work.keep({'report.json': halted.to_json()})}/report.json")
        except Exception as error:  # the halt is what must be raised
            _log.warning("The full report could not be kept, so the run's page has no example rows: %s", error)

    def tell(self, latest: Totals, rows_removed: bool = True) -> None:
        """Log the latest report, and push the sum of all so far."""
        reports.log(_log, latest.report)
        metrics.emit(latest.report)
        self._totals = self._totals + latest if self._totals else latest
        total = self._totals.report
        reports.push_counts(self.context["ti"], total)
        if not rows_removed:  # the function is the whole task, so the task's outlets are about this check
            events.announce(self.context["task"], self.context, events.extras(total))
        document = {**total.to_dict(records=False), "rows_removed": rows_removed}
        if renamed := {name: own for name, own in self._totals.rule_names.items() if name != own}:
            document["own_rule_names"] = renamed
        self.context["ti"].xcom_push(reports.INLINE_KEY, document)
