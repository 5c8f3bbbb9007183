from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import Asset, BaseOperator, Context, TriggerRule

from airflow_dq import _pipeline
from airflow_dq._airflow import alerts, events, reports, run_state
from airflow_dq._compat import AirflowFailException, AirflowSkipException, BaseBranchOperator
from airflow_dq._core.errors import suggestion
from airflow_dq._core.report import Halted, Report
from airflow_dq._launch.work_files import work_files
from airflow_dq.operators._publish import publishers_after

Tasks = str | Sequence[str] | None


class HaltOperator(BaseOperator):
    """Fails without retries, which makes the run red and blocks what is downstream.

    It goes after a `PolicyBranchOperator`, beside or behind the handlers of a halt.

    :param check_task_id: The check whose report explains the halt. Default: that of the branch before it.
    """

    ui_color = "#fee2e2"

    def __init__(self, *, check_task_id: str | None = None, **kwargs: Any) -> None:
        # Behind several handlers, the skipped ones must not skip the halt.
        kwargs.setdefault("trigger_rule", TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS)
        super().__init__(**kwargs)
        self.check_task_id = check_task_id and reports.task_id_of(check_task_id)

    def prepare_template(self) -> None:
        run_state.fail_with(self)

    def execute(self, context: Context) -> None:
        checks = [self.check_task_id] if self.check_task_id else self._checks_of_nearest_branches(self)
        if not checks:
            raise AirflowFailException("The run is halted.")
        for check in checks:
            report, document = reports.pull(self, check, context)
            checking = self.dag.get_task(reports.full_id(self, check))
            if report.verdict == "halt" and not reports.approval_of(checking, document, context):
                for staging in filter(None, (part.get(reports.STAGING) for part in reports.parts_of(document))):
                    _discard(staging)  # it waited for an approval
                raise _halt(report, document)
        raise AirflowSkipException("The verdict is no halt, or the halt was approved.")

    def _checks_of_nearest_branches(self, task: Any) -> list[str]:
        checks, seen, waiting = [], set(), list(task.upstream_list)
        while waiting:
            earlier = waiting.pop()
            if isinstance(earlier, PolicyBranchOperator):
                checks.append(reports.full_id(earlier, earlier.check_task_id))
            elif earlier.task_id not in seen:
                seen.add(earlier.task_id)
                waiting += earlier.upstream_list
        return checks


class PolicyBranchOperator(BaseBranchOperator):
    """Follows the tasks for a check's verdict, and skips its other children.

    It pushes the XComs `verdict` and `outcomes`.

    :param check_task_id: The `SparkCheckOperator` before it, or a task that calls a function with expectations.
    :param on_pass: A task or group id, or several. Default: each child that no other argument names.
    :param on_warn: Default: as `on_pass`.
    :param on_drop: Default: as `on_pass`, provided that a `SparkPublishOperator` removes the dropped rows.
    :param on_halt: Handlers, with a `HaltOperator` among or after them. Default: this task fails.
    :param routes: Tasks by rule name, followed as well when that rule's outcome is not pass.
    :param notifiers: Airflow notifiers, or dicts of them by owner, for each event: warn, drop, halt, incident or
        error. Their templates have `dq_summary`.
    :param report_only: Accept a suite with repairs, although no task publishes the repaired rows.
    """

    ui_color = "#fef9c3"
    _sends_alerts = True

    def __init__(
        self,
        *,
        check_task_id: str,
        on_pass: Tasks = None,
        on_warn: Tasks = None,
        on_drop: Tasks = None,
        on_halt: Tasks = None,
        routes: Mapping[str, str | Sequence[str]] | None = None,
        notifiers: alerts.Notifiers | None = None,
        report_only: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.notifiers, self.report_only = alerts.listed(notifiers), report_only
        self.check_task_id = reports.task_id_of(check_task_id)
        self.on_pass, self.on_warn, self.on_drop, self.on_halt = map(_ids, (on_pass, on_warn, on_drop, on_halt))
        self.routes = {rule: _ids(tasks) for rule, tasks in (routes or {}).items()}

    def prepare_template(self) -> None:
        # Airflow calls this when it parses the DAG, once every task is wired.
        self._require_sound_wiring()
        if not self._halts_for(self._tasks(self.on_halt)):  # so this task fails on a halt
            run_state.fail_with(self)

    def _require_sound_wiring(self) -> None:
        reports.require_upstream(self, self.check_task_id)
        named = self._tasks(self.on_pass, self.on_warn, self.on_drop, self.on_halt, *self.routes.values())
        unreachable = sorted(named - self.get_flat_relative_ids(upstream=False))
        if unreachable:
            raise ValueError(f"Task '{self.task_id}' cannot follow '{unreachable[0]}'. Wire that after it with >>.")
        handlers = self._tasks(self.on_halt)
        if handlers and not self._halts_for(handlers):
            raise ValueError(
                f"Task '{self.task_id}' has handlers for a halt but no HaltOperator, so a halted run would "
                "end green. Add one after the handlers."
            )
        suite = getattr(self.dag.get_task(reports.full_id(self, self.check_task_id)), "suite", None)
        if suite:
            self._require_known_routes([rule.name for rule in suite.rules])

    def _require_known_routes(self, rules: list[str]) -> None:
        for name in self.routes.keys() - rules:
            raise ValueError(f"routes: the suite has no rule '{name}'. {suggestion(name, rules, 'rules')}")

    def _tasks(self, *lists: list[str] | None) -> set[str]:
        """Full task ids. A group stands for its first tasks, and a task with `submit` for its job."""
        tasks = set()
        for node in (reports.full_id(self, name) for names in lists for name in names or []):
            tasks |= {root.task_id for root in (self.dag.task_group_dict.get(node) or self.dag.get_task(node)).roots}
        return tasks

    def _with_descendants(self, tasks: set[str]) -> set[str]:
        return tasks.union(*(self.dag.get_task(task).get_flat_relative_ids(upstream=False) for task in tasks))

    def _halts_for(self, handlers: set[str]) -> set[str]:
        """The HaltOperators that are this task's children, or the handlers' own."""
        later_branches = {
            task.task_id for task in self.get_flat_relatives(upstream=False) if isinstance(task, PolicyBranchOperator)
        }
        near = self._with_descendants(handlers) - self._with_descendants(later_branches) | self.downstream_task_ids
        return {task for task in near if reports.operator_is(self.dag.get_task(task), HaltOperator)}

    def choose_branch(self, context: Context) -> list[str]:
        report, document = reports.pull(self, self.check_task_id, context)
        # A task with several suites reports `suite.rule` where they share a name. A route may use either name.
        own_names = document.get("own_rule_names", {})
        try:
            self._require_sound_wiring()
            self._require_known_routes([*(rule.name for rule in report.rules), *own_names.values()])
        except ValueError as error:
            raise AirflowFailException(str(error)) from None
        if report.repairs and report.verdict != "halt" and not (self.report_only or self._is_published(document)):
            raise AirflowFailException(
                f"Suite '{report.suite}' has repairs, but nothing here publishes the repaired rows, so later tasks "
                "would read them unrepaired. Add a SparkPublishOperator, or pass report_only=True to this task."
            )
        # Pushed first, because skipping ends the task by raising.
        context["ti"].xcom_push("verdict", report.verdict)
        context["ti"].xcom_push("outcomes", {rule.name: rule.outcome for rule in report.rules})
        events.announce(self, context, events.extras(report))
        self.log.info("The verdict of suite %s is %s", report.suite, report.verdict)
        asking = reports.followers(self.dag.get_task(reports.full_id(self, self.check_task_id)), "_asks_for_approval")
        remarks = [report.kept_staging, self._held_assets(), asking[0].remark if asking else ""]
        alerts.notify(self.notifiers, report, context, " ".join(str(remark) for remark in remarks if remark))
        failed = [rule.name for rule in report.rules if rule.outcome != "pass"]
        failed += [own_names[name] for name in failed if name in own_names]
        routed = self._tasks(*map(self.routes.get, failed))
        if report.verdict != "halt":
            return sorted(routed | self._path(report.verdict, self._is_published(document)))
        handlers = routed | self._tasks(self.on_halt)
        halts = self._halts_for(handlers)
        if not halts:
            raise _halt(report, document)
        return sorted(handlers | halts & self.downstream_task_ids)

    def _is_published(self, document: Mapping[str, Any]) -> bool:
        """Whether later tasks get the kept rows, in place of the source's."""
        return bool(document.get("rows_removed") or publishers_after(self, reports.full_id(self, self.check_task_id)))

    def _held_assets(self) -> str:
        """Airflow does not tell a task which DAGs an asset starts. The page can ask its database."""
        check = reports.full_id(self, self.check_task_id)
        publishers = [*publishers_after(self, check), *reports.followers(self.dag.get_task(check), "_publishes_rows")]
        names = {outlet.name for task in publishers for outlet in task.outlets if isinstance(outlet, Asset)}
        return f"No event is sent for {', '.join(sorted(names))}. The page names the DAGs that wait." if names else ""

    def _path(self, verdict: str, is_published: bool = False) -> set[str]:
        stated = {"pass": self.on_pass, "warn": self.on_warn, "drop": self.on_drop}[verdict]
        if stated is not None:
            return self._tasks(stated)
        if verdict == "drop" and not is_published:
            raise AirflowFailException(
                "The verdict is drop, but nothing here removes the dropped rows. Set on_drop, or add a "
                "SparkPublishOperator."
            )
        if self.on_pass is not None:
            return self._tasks(self.on_pass)
        named = self._tasks(self.on_warn, self.on_drop, self.on_halt, *self.routes.values())
        return self.downstream_task_ids - named - self._halts_for(set())

    def execute(self, context: Context) -> Any:
        chosen = self.choose_branch(context)
        halts = self._halts_for(set(chosen)) & self._with_descendants(set(chosen))
        if reports.pull(self, self.check_task_id, context)[0].verdict != "halt":
            return self.do_branch(context, chosen)
        # Airflow spares a child that is also downstream of a chosen one. On a halt, that would let a
        # handler lead on into the load.
        good_path = self._tasks(self.on_pass, self.on_warn, self.on_drop) or self._path("pass")
        spared = self._with_descendants(set(chosen)) - good_path | set(chosen) | self._with_descendants(halts)
        self.skip(context["ti"], [task for task in self.downstream_list if task.task_id not in spared])
        return chosen


def _discard(staging: str) -> None:
    _pipeline.discard_staged(staging, lambda: work_files(staging).delete(staging))


def _ids(tasks: Any) -> list[str] | None:
    if tasks is None:
        return None
    return [reports.task_id_of(task) for task in (tasks if isinstance(tasks, list | tuple | set) else [tasks])]


def _halt(report: Report, document: Mapping[str, Any]) -> AirflowFailException:
    where = f". Sample records are in {document['report_path']}" if "report_path" in document else ""
    remark = f". {report.kept_staging}" if report.kept_staging else ""
    return AirflowFailException(f"{Halted(report)}{where}{remark}")
