"""Who may see and do what. Airflow mounts a plugin's routes without any login, so each one asks here."""

import hashlib
import hmac
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import get_user
from airflow.models.dag import DagModel
from airflow.models.dagbundle import DagBundleModel
from airflow.models.team import Team
from airflow.utils.session import create_session
from fastapi import Depends, HTTPException
from sqlalchemy import select

from airflow_dq._compat import conf
from airflow_dq.history._entries import Entry
from airflow_dq.history._store import HistoryStore
from airflow_dq.history._waivers import Waiver

_ANY_DAG = "~"


class Visitor:
    """A `dag_id` of None stands for the checks outside Airflow, which are for those who may act on every DAG."""

    def __init__(self, user: Annotated[Any, Depends(get_user)]) -> None:
        self.user = user
        self._answers: dict[tuple[object, ...], bool] = {}
        self._teams: dict[str, str | None] = {}

    @property
    def name(self) -> str:
        return str(self.user.get_name())

    @property
    def token(self) -> str:
        """Each form carries it. Another site can make a browser send the login's cookie, but cannot read this."""
        secret = str(conf.get("api", "secret_key")).encode()
        return hmac.new(secret, f"airflow-dq form of {self.user.get_id()}".encode(), hashlib.sha256).hexdigest()

    def may_see(self, dag_id: str | None) -> bool:
        return self._may("GET", DagAccessEntity.RUN, dag_id)

    def may_edit(self, dag_id: str | None) -> bool:
        """Row values and every action need this."""
        return self.may_see(dag_id) and self._may("PUT", None, dag_id)

    def may_edit_all(self, dag_ids: Iterable[str | None]) -> bool:
        return all(map(self.may_edit, dag_ids))

    def may_answer(self, dag_id: str) -> bool:
        return self.may_edit(dag_id) and self._may("PUT", DagAccessEntity.HITL_DETAIL, dag_id)

    def dags(self, store: HistoryStore, **equal: Any) -> list[str | None]:
        """Of the DAGs that have such checks, those that may be seen."""
        return self.among(store.dag_ids(**equal))

    def among(self, dag_ids: list[str | None]) -> list[str | None]:
        self._teams |= _teams_of([dag_id for dag_id in dag_ids if dag_id and dag_id not in self._teams])
        return list(filter(self.may_see, dag_ids))

    def limits(self, dag_ids: list[str | None]) -> list[str | None] | None:
        """As `among`, but None if that is all of them, which spares each query the list."""
        visible = self.among(dag_ids)
        return None if visible == dag_ids else visible

    def may_accept(self, store: HistoryStore, suite: str, dataset: str) -> bool:
        """All DAGs that check a table share its baselines."""
        return self.may_edit_all(store.dag_ids(suite=suite, dataset=dataset) or [None])

    def scope_of_waiver(self, store: HistoryStore, entry: Entry) -> str | None:
        """Other DAGs may run the same suite, and nobody lifts the halts of a DAG that they may not edit."""
        return None if self.may_edit_all(store.dag_ids(suite=entry.suite)) else entry.dag_id

    def may_end(self, store: HistoryStore, waiver: Waiver) -> bool:
        if waiver.dag_id:
            return self.may_edit(waiver.dag_id)
        return self.may_edit(None) or self.may_edit_all(store.dag_ids(suite=waiver.suite) or [None])

    def _may(self, method: Literal["GET", "PUT"], entity: DagAccessEntity | None, dag_id: str | None) -> bool:
        if (method, entity, dag_id) not in self._answers:
            self._answers[method, entity, dag_id] = self._ask(method, entity, dag_id)
        return self._answers[method, entity, dag_id]

    def _ask(self, method: Literal["GET", "PUT"], entity: DagAccessEntity | None, dag_id: str | None) -> bool:
        manager = get_auth_manager()
        if dag_id is None:
            with create_session() as session:
                every = set(session.scalars(select(DagModel.dag_id)))
            allowed = self._may(method, entity, _ANY_DAG)
            return allowed and every <= manager.get_authorized_dag_ids(user=self.user, method=method)
        # Airflow's own requires_access_dag cannot be told the DAG in 3.1.
        self._teams |= {} if dag_id in self._teams else _teams_of([dag_id])
        dag = DagDetails(id=dag_id, team_name=self._teams[dag_id])
        return manager.is_authorized_dag(method=method, access_entity=entity, details=dag, user=self.user)


def _teams_of(dag_ids: list[str]) -> dict[str, str | None]:
    """In one query: Airflow 3.1 can only be asked for one DAG's."""
    teams: dict[str, str | None] = dict.fromkeys(dag_ids)
    if dag_ids:
        query = select(DagModel.dag_id, Team.name).select_from(DagBundleModel).join(DagBundleModel.teams)
        query = query.join(DagModel, DagModel.bundle_name == DagBundleModel.name).where(DagModel.dag_id.in_(dag_ids))
        with create_session() as session:
            teams |= {row.dag_id: row.name for row in session.execute(query)}
    return teams


CurrentVisitor = Annotated[Visitor, Depends(Visitor)]


def require_to_see(is_allowed: bool) -> None:
    """One answer for both causes, so that nobody learns which suites exist."""
    if not is_allowed:
        raise HTTPException(403, "This does not exist, or you may not read the runs of its DAG.")


def require_to_act(is_allowed: bool) -> None:
    if not is_allowed:
        raise HTTPException(403, "Nothing was changed: this needs the permission to edit the DAG.")
