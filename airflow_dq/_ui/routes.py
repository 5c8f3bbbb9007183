"""The routes of the pages inside Airflow. An error is a page too."""

from datetime import UTC, date, datetime
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from airflow_dq._airflow import addresses, monitoring
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._ui import actions, check_page, overview, render, scorecard, series
from airflow_dq._ui.access import CurrentVisitor, Visitor, require_to_see

_MOST_CHECKS_OF_A_RUN = 1_024
_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; style-src 'unsafe-inline'; script-src '{render.SCRIPT_HASH}'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'self'",
    "Cache-Control": "no-store",
}
app = FastAPI(openapi_url=None, dependencies=[Depends(Visitor)])
app.include_router(actions.router)

DagId = Annotated[str, Query(min_length=1)]


class Page:
    """Renders a template with what every page needs."""

    def __init__(self, request: Request, visitor: CurrentVisitor) -> None:
        self._request, self._visitor = request, visitor

    def __call__(self, template: str, values: dict[str, Any]) -> HTMLResponse:
        view, base = _view(self._request), addresses.base_path()
        here = {"view": view, "airflow": base, "token": self._visitor.token, "now": datetime.now(UTC)}
        return HTMLResponse(render.page(template, **here, **values), headers=_HEADERS)


def _view(request: Request) -> str:
    """The page's address, relative to the overview."""
    return (request.url.path.rpartition("/")[2] or "./") + (f"?{request.url.query}" if request.url.query else "")


def _day(given: str, name: str) -> date | None:
    """A form sends an empty text for a date that is left open."""
    try:
        day = date.fromisoformat(given) if given else None
    except ValueError:
        raise SuiteError(f"{name}: {given!r} is no date. Write it as 2026-03-01.") from None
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
    span = series.Span(last, _day(since, "since"), _day(until, "until"))
    return series.Series(store, visitor, suite, dataset, dags, span)


Render = Annotated[Page, Depends(Page)]
ChosenSeries = Annotated[series.Series, Depends(_series)]


@app.get("/")
def everything(visitor: CurrentVisitor, page: Render) -> HTMLResponse:
    store = monitoring.configured()
    return page("overview.html", overview.of(store, visitor, visitor.dags(store)))


@app.get("/dag")
def one_dag(dag_id: DagId, visitor: CurrentVisitor, page: Render) -> HTMLResponse:
    require_to_see(visitor.may_see(dag_id))
    return page("overview.html", overview.of(monitoring.configured(), visitor, [dag_id], dag_id))


@app.get("/scorecard")
def scores(
    visitor: CurrentVisitor, page: Render, days: Annotated[int, Query(ge=1, le=366)] = 30, until: str = ""
) -> HTMLResponse:
    store = monitoring.configured()
    return page("scorecard.html", scorecard.of(store, visitor.dags(store), days, _day(until, "until")))


@app.get("/suite")
def suite(chosen: ChosenSeries, page: Render) -> HTMLResponse:
    return page("suite.html", chosen.of_suite())


@app.get("/rule")
def rule(rule: str, chosen: ChosenSeries, page: Render) -> HTMLResponse:
    return page("rule.html", chosen.of_rule(rule))


@app.get("/column")
def column(column: str, chosen: ChosenSeries, page: Render) -> HTMLResponse:
    return page("column.html", chosen.of_column(column))


@app.get("/run")
def run(dag_id: DagId, run_id: str, visitor: CurrentVisitor, page: Render) -> HTMLResponse:
    require_to_see(visitor.may_see(dag_id))
    store = monitoring.configured()
    entries = store.entries(last=_MOST_CHECKS_OF_A_RUN, dag_id=dag_id, run_id=run_id)
    return page("checks.html", check_page.of(store, visitor, entries))


@app.get("/check")
def check(id: Annotated[int, Query(ge=1, lt=2**31)], visitor: CurrentVisitor, page: Render) -> HTMLResponse:
    store = monitoring.configured()
    entries = store.entries(last=1, id=id)
    require_to_see(bool(entries) and visitor.may_see(entries[0].dag_id))
    return page("checks.html", check_page.of(store, visitor, entries))


def _problem(request: Request, status: int, message: str) -> HTMLResponse:
    home = f"{addresses.base_path()}{addresses.PREFIX}/"
    login = f"{addresses.base_path()}/api/v2/auth/login?" + urlencode({"next": home + _view(request)})
    return HTMLResponse(render.problem(status, message, home, login), status, _HEADERS)


@app.exception_handler(HTTPException)
def _refused(request: Request, error: HTTPException) -> HTMLResponse:
    message = "Sign in to Airflow to see this page." if error.status_code == 401 else str(error.detail)
    return _problem(request, error.status_code, "There is no such page." if message == "Not Found" else message)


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
