"""When the reports and the job folders of a work location expire. Their names start with the day that made them."""

import hashlib
import re
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta

from airflow_dq._compat import conf
from airflow_dq._core.errors import SuiteError
from airflow_dq._launch.work_files import WorkFiles, work_files

LONGEST_JOB = 7  # days, for whoever cannot ask Airflow whether a job still runs
# A work location may be a folder with other files, so only what has one of these names is ever removed.
_OF_TASK = r"[\w.-]+-[0-9a-f]{16}\.[0-9a-f]{12}"
_DATED = re.compile(rf"(?P<day>\d{{4}}-\d\d-\d\d)\.({_OF_TASK}|[0-9a-f]{{20}})")
_REPORT = re.compile(r"(?P<root>.+)/reports/(?P<day>\d{4}-\d\d-\d\d)/(?P<name>[^/]+)/[^/]+")


def retention_days() -> int:
    days = days_in("report_retention_days")
    return 30 if days is None else max(days, 1)


def days_in(option: str) -> int | None:
    """Of the section [dq]. None if it is not set."""
    given = (conf.get("dq", option, fallback="") or "").strip()
    if given and not (given.isdecimal() and len(given) < 7):
        raise SuiteError(f"[dq] {option} is a number of days, such as 30, and not {given!r}.")
    return int(given) if given else None


def today() -> date:
    return datetime.now(UTC).date()


def task_name(dag_id: str, run_id: str, task_id: str, map_index: int | None) -> str:
    """The part of a folder's name that says whose it is."""
    identity = repr((dag_id, run_id, task_id, map_index))
    readable = re.sub(r"[^A-Za-z0-9_.-]", "_", f"{dag_id}.{task_id}")[:120]
    return f"{readable}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def is_older(name: str, days: int) -> bool:
    """For the name of a job folder, a hold or a note of stagings."""
    found = _DATED.fullmatch(name)
    return bool(found and _is_older_day(found["day"], days))


def _is_older_day(day: str, days: int) -> bool:
    return bool(re.fullmatch(r"\d{4}-\d\d-\d\d", day)) and day < (today() - timedelta(days=days)).isoformat()


def task_of(job_folder: str) -> str:
    return job_folder.partition(".")[2].rpartition(".")[0]


def hold(report_path: str, until: datetime) -> None:
    """Keep a report, and the decision beside it, for a publish that may follow an approval until then."""
    found = _REPORT.fullmatch(report_path)
    if found and until.date() >= date.fromisoformat(found["day"]) + timedelta(days=retention_days()):
        files = work_files(found["root"])
        files.make_folder(f"{found['root']}/holds")
        files.write(f"{found['root']}/holds/{until.date()}.{found['name']}", "")


def _held(files: WorkFiles, root: str) -> set[str]:
    return {name.partition(".")[2] for name in files.names(f"{root}/holds") if not is_older(name, 1)}


def expired_reports(files: WorkFiles, root: str, live_tasks: Collection[str] = ()) -> list[str]:
    """The folders to remove: a whole day's, unless something in it is still needed, or is not a report."""
    days = report_days(files, root, retention_days())
    held = _held(files, root) if days else set()
    found = []
    for day in days:
        names = files.names(day)
        ours = [name for name in names if re.fullmatch(_OF_TASK, name)]
        spent = [name for name in ours if name not in held and name.rpartition(".")[0] not in live_tasks]
        found += [day] if spent and spent == names else [f"{day}/{name}" for name in spent]
    return found


def report_days(files: WorkFiles, root: str, older_than: int) -> list[str]:
    return [f"{root}/reports/{day}" for day in files.names(f"{root}/reports") if _is_older_day(day, older_than)]


def read_report(report_path: str) -> str | None:
    """None once it has expired, whether or not it was removed."""
    files, found = work_files(report_path), _REPORT.fullmatch(report_path)
    if found and _is_older_day(found["day"], retention_days()) and found["name"] not in _held(files, found["root"]):
        return None
    return files.read(report_path)
