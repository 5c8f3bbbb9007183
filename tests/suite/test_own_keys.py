"""A field of a user's own kind cannot take the name of a key that rules have."""

import pytest
from pydantic import ConfigDict, Field

from airflow_dq._suite import compiler
from airflow_dq.rules import ValueRule
from tests.helpers import suite


@pytest.mark.parametrize("field", ["dimension", "max_violations"])
def test_such_a_field_is_refused(field):
    with pytest.raises(TypeError, match=f"field {field}.*Rename"):
        type("Own", (ValueRule,), {"__annotations__": {field: int}, "__module__": __name__})


def test_the_renamed_field_keeps_the_digest_that_histories_hold():
    class Embedding(ValueRule):
        model_config = ConfigDict(serialize_by_alias=True)
        size: int = Field(serialization_alias="dimension")

        def condition(self, value):
            return f"size({value}) = {self.size}"

    (plan,) = compiler.plan_of(suite(Embedding(kind="embedding", column="v", size=3)), [], {}, None).rules
    assert plan.definition == "8a7705f57271"  # with `dimension: int`, in the last release
