"""The routes of the pages inside Airflow. An error is a page too."""

from datetime import date
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from airflow_dq._airflow import addresses, monitoring
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._ui import actions, check_page, overview, render, runs, scorecard, series
from airflow_dq._ui.access import CurrentVisitor, Visitor, require_to_see
from airflow_dq._ui.page import HEADERS, Render, view

_MOST_CHECKS_OF_A_RUN = 1_024
app = FastAPI(openapi_url=None, dependencies=[Depends(Visitor)])
app.include_router(actions.router)

DagId = Annotated[str, Query(min_length=1)]


def _day(given: str, name: str, example: str = "2026-03-01") -> date | None:
    """A form sends an empty text for a date that is left open. If `example` is a month, so is what was given."""
    try:
        day = date.fromisoformat(given.strip() + "-01" * (example.count("-") == 1)) if given else None
    except ValueError:
        raise SuiteError(f"{name}: {given!r} is no date. Write it as {example}.") from None
    if day and not 1000 <= day.year <= 9000:
        raise SuiteError(f"{name}: the year must be from 1000 to 9000.")
    return day


def _series(
    visitor: CurrentVisitor,
    suite: str,
    dataset: str,
    last: Annotated[int | None, Query(ge=1, le=series.MAX_CHECKS)] = None,
    since: str = "",
    until: str = "",
) -> series.Series:
    store = monitoring.configured()
    dags = visitor.dags(store, suite=suite, dataset=dataset)
    require_to_see(bool(dags))
    try:
        span = series.Span(last, _day(since, "From"), _day(until, "To"))
        if span.since and span.until and span.since > span.until:
            raise SuiteError("The range of dates ends before it starts.")
    except SuiteError as mistake:
        span = series.Span(last, None, None, f"{mistake} These are the last checks instead.")
    return series.Series(store, visitor, suite, dataset, dags, span)


def _filter(
    q: str = "", state: str = "", owner: str = "", dag_id: str = "", sort: str = "state", page: int = 1
) -> overview.Filter:
    for name, given, known in (("state", state, overview.CHOICES), ("sort", sort.removeprefix("-"), overview.ORDERS)):
        if given not in known:
            raise SuiteError(f"{name}: {given!r} is none of {', '.join(filter(None, known))}.")
    return overview.Filter(q.strip(), state, owner, dag_id, sort, page)


ChosenSeries = Annotated[series.Series, Depends(_series)]
ChosenTables = Annotated[overview.Filter, Depends(_filter)]


@app.get("/")
def everything(visitor: CurrentVisitor, chosen: ChosenTables, page: Render) -> HTMLResponse:
    return page("overview.html", overview.of(monitoring.configured(), visitor, chosen))


@app.get("/dag")
def one_dag(visitor: CurrentVisitor, chosen: ChosenTables, page: Render) -> HTMLResponse:
    require_to_see(bool(chosen.dag_id) and visitor.may_see(chosen.dag_id))
    return page("overview.html", overview.of(monitoring.configured(), visitor, chosen, is_tab=True))


@app.get("/scorecard")
def scores(
    visitor: CurrentVisitor,
    page: Render,
    month: str = "",
    days: Annotated[int, Query(ge=1, le=366)] = 30,
    until: str = "",
    suite: str | None = None,
    dataset: str | None = None,
    owner: str | None = None,
    dimension: str | None = None,
) -> HTMLResponse:
    store, mistake = monitoring.configured(), ""
    dags = visitor.limits(store.dag_ids())
    try:
        first, last = _day(month, "Month", "2026-03"), _day(until, "until")
    except SuiteError as error:
        first, last, mistake = None, None, f"{error} These are the last days instead."
    period = scorecard.Period.month_of(first) if first else scorecard.last_days(store, dags, days, last)
    values = scorecard.of(store, dags, period, suite=suite, dataset=dataset, owner=owner, dimension=dimension)
    return page("scorecard.html", values | {"mistake": mistake})


@app.get("/suite")
def suite(chosen: ChosenSeries, page: Render) -> HTMLResponse:
    return page("suite.html", chosen.of_suite())


@app.get("/rule")
def rule(rule: str, chosen: ChosenSeries, page: Render, only: str = "") -> HTMLResponse:
    return page("rule.html", chosen.of_rule(rule) | {"only": only})


@app.get("/column")
def column(column: str, chosen: ChosenSeries, page: Render) -> HTMLResponse:
    return page("column.html", chosen.of_column(column))


@app.get("/run")
def run(dag_id: DagId, run_id: str, visitor: CurrentVisitor, page: Render) -> HTMLResponse:
    require_to_see(visitor.may_see(dag_id))
    # In this order, a run that has ended has all its checks in the history.
    progress, store = runs.progress(dag_id, run_id), monitoring.configured()
    entries = store.entries(last=_MOST_CHECKS_OF_A_RUN, dag_id=dag_id, run_id=run_id)
    return page("checks.html", check_page.of(store, visitor, entries, progress))


@app.get("/check")
def check(id: Annotated[int, Query(ge=1, lt=2**31)], visitor: CurrentVisitor, page: Render) -> HTMLResponse:
    store = monitoring.configured()
    entries = store.entries(last=1, id=id)
    require_to_see(bool(entries) and visitor.may_see(entries[0].dag_id))
    progress = runs.progress(entries[0].dag_id, entries[0].run_id)
    return page("checks.html", check_page.of(store, visitor, entries, progress))


def _problem(request: Request, status: int, message: str) -> HTMLResponse:
    home = f"{addresses.base_path()}{addresses.PREFIX}/"
    wanted = home + view(request) if request.method == "GET" else home
    login = f"{addresses.base_path()}/api/v2/auth/login?" + urlencode({"next": wanted})
    back = getattr(request.state, "back", None)
    return HTMLResponse(render.problem(status, message, home=home, login=login, back=back), status, HEADERS)


@app.exception_handler(HTTPException)
def _refused(request: Request, error: HTTPException) -> HTMLResponse:
    if error.status_code == 401 or error.detail == "Invalid JWT token":  # Airflow answers a stale cookie with 403
        return _problem(request, 401, "Sign in to Airflow to see this page.")
    return _problem(
        request, error.status_code, "There is no such page." if error.detail == "Not Found" else error.detail
    )


@app.exception_handler(RequestValidationError)
def _malformed(request: Request, error: RequestValidationError) -> HTMLResponse:
    return _problem(request, 422, " ".join(f"{one['loc'][-1]}: {one['msg']}." for one in error.errors()))


@app.exception_handler(SuiteError)
def _invalid(request: Request, error: SuiteError) -> HTMLResponse:
    return _problem(request, 400, str(error))


@app.exception_handler(JobError)
def _unusable_history(request: Request, error: JobError) -> HTMLResponse:
    return _problem(request, 503, str(error))


@app.exception_handler(Exception)
def _crashed(request: Request, error: Exception) -> HTMLResponse:
    return _problem(request, 500, "The page could not be made. The log of Airflow's API server has the cause.")
