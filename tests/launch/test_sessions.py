import time

from airflow_dq._launch.sessions import session


def test_sail_keeps_a_session_that_is_idle(monkeypatch):
    monkeypatch.setenv("SAIL_SPARK__SESSION_TIMEOUT_SECS", "1")
    with session("sail", {}) as spark:
        spark.range(1).count()
        time.sleep(2)
        assert spark.range(3).count() == 3
