"""The keys that a file's rules have unless they state their own."""

from airflow_dq.rules._base import KINDS, Model, RowRule
from airflow_dq.rules._fields import Action, Share, Sql


class Defaults(Model):
    action: Action | None = None
    coverage: Share | None = None
    owner: str | None = None
    filter: Sql | None = None


def applies(key: str, kind: str) -> bool:
    if key == "coverage":
        return kind in KINDS and issubclass(KINDS[kind], RowRule)
    return (key, kind) != ("filter", "schema")  # which looks at no rows
