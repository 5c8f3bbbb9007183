"""Answers a request with a template, and with what every page needs."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse

from airflow_dq._airflow import addresses
from airflow_dq._ui import render
from airflow_dq._ui.access import CurrentVisitor
from airflow_dq.history._states import WORDS

HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; style-src 'unsafe-inline'; script-src '{render.SCRIPT_HASH}'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'self'",
    "Cache-Control": "no-store",
}


class Page:
    def __init__(self, request: Request, visitor: CurrentVisitor) -> None:
        self._request, self._visitor = request, visitor

    def __call__(self, template: str, values: dict[str, Any]) -> HTMLResponse:
        """With a `mistake` among the values, the page shows that above its content."""
        here = {"view": view(self._request), "airflow": addresses.base_path(), "now": datetime.now(UTC)}
        values = {**here, "token": self._visitor.token, "mistake": "", "typed": {}, "stamp": "", **values}
        values |= {"words": WORDS, "task_address": addresses.of_task}
        return HTMLResponse(render.page(template, **values), 400 if values["mistake"] else 200, HEADERS)


Render = Annotated[Page, Depends(Page)]


def view(request: Request) -> str:
    """The page's address, relative to the overview."""
    return (request.url.path.rpartition("/")[2] or "./") + (f"?{request.url.query}" if request.url.query else "")
