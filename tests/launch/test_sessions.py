import gc
import time
from concurrent.futures import ThreadPoolExecutor

from pyspark.sql.connect.client.reattach import ExecutePlanResponseReattachableIterator

from airflow_dq._launch.sessions import session


def test_sail_keeps_a_session_that_is_idle(monkeypatch):
    monkeypatch.setenv("SAIL_SPARK__SESSION_TIMEOUT_SECS", "1")
    with session("sail", {}) as spark:
        spark.range(1).count()
        time.sleep(2)
        assert spark.range(3).count() == 3


def test_an_ended_session_that_is_collected_late_does_not_break_the_next():
    """As when a sensor pokes again. The collector runs in whichever thread happens to allocate."""
    with session("sail", {}) as earlier:
        earlier.itself = earlier  # so that only the collector frees it
    with session("sail", {}) as spark:
        spark.range(1).count()
        del earlier
        # PySpark 4.0 has one pool for all clients. Later releases have none here.
        pool = ExecutePlanResponseReattachableIterator._release_thread_pool_instance or ThreadPoolExecutor(1)
        pool.submit(gc.collect).result()
        assert spark.range(3).count() == 3
