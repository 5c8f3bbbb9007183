"""The keys that a file's rules have unless they state their own."""

from airflow_dq.rules._base import KINDS, Model, RowRule
from airflow_dq.rules._fields import Action, Share, Sql


class Defaults(Model):
    """Keys for the rules that do not state their own.

    :param action: What happens when a rule fails.
    :param coverage: The share of rows that must be good, for row rules.
    :param owner: Who answers for the rules.
    :param filter: The rows that the rules look at. A rule opts out with `filter: "TRUE"`.
    """

    action: Action | None = None
    coverage: Share | None = None
    owner: str | None = None
    filter: Sql | None = None


def applies(key: str, kind: str) -> bool:
    if key == "coverage":
        return kind in KINDS and issubclass(KINDS[kind], RowRule)
    return (key, kind) != ("filter", "schema")  # which looks at no rows
