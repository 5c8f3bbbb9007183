"""Sessions whose client lives in this process: local Spark, Spark Connect and embedded Sail."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from pyspark.sql import SparkSession

from airflow_dq._core import secrets
from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends import failures
from airflow_dq._launch import installation
from airflow_dq._launch.launcher_log import cause_of
from airflow_dq._launch.processes import environment


@contextmanager
def session(engine: str, conf: Mapping[str, str]) -> Iterator[SparkSession]:
    """`engine` is spark, sail or an sc:// URL."""
    installation.require_whole_pyspark()
    own = {"spark": _local, "sail": _sail}.get(engine)
    with own(conf) if own else _connect(engine, conf) as spark:
        yield spark


@contextmanager
def _local(conf: Mapping[str, str]) -> Iterator[SparkSession]:
    installation.require_java()
    settings: dict[str, Any] = {"spark.master": "local[*]", **conf}
    late = {name: settings.pop(name) for name in list(settings) if secrets.is_secret(name)}
    variables = {"SPARK_HOME": str(installation.spark_home()), "SPARK_LOCAL_IP": "127.0.0.1"}
    with tempfile.TemporaryFile() as log, environment({**variables, "PYSPARK_PYTHON": sys.executable}):
        try:
            with _output_to(log.fileno()):
                spark = SparkSession.builder.appName("airflow-dq").config(map=settings).getOrCreate()
        except Exception as error:
            log.seek(0)
            cause = cause_of(f"{log.read().decode(errors='replace')}\n{error}")
            raise JobError(f"Spark did not start:\n{secrets.redact(cause, late.values())}") from None
    try:
        # Set only now, because settings given at the start go on the JVM's command line.
        for name, value in late.items():
            spark.conf.set(name.removeprefix("spark.hadoop."), value)
        yield spark
    finally:
        try:
            spark.stop()
        except ConnectionError:
            raise JobError("Spark's JVM has died. Is there enough memory?") from None


@contextmanager
def _output_to(descriptor: int) -> Iterator[None]:
    """A JVM started meanwhile keeps writing there, and not to the terminal."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in saved:
            os.dup2(descriptor, stream)
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)


@contextmanager
def _connect(url: str, conf: Mapping[str, str]) -> Iterator[SparkSession]:
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    spark: Any = None
    try:
        spark = ConnectSession(url)
        # The default keeps trying a dead server for ten minutes.
        spark.client.set_retry_policies([DefaultPolicy(max_retries=4)])
        spark.conf.get("spark.sql.session.timeZone")
    except Exception as error:
        if spark:
            spark.client.close()
            _keep_closed(spark)
        code = getattr(error, "_grpc_status_code", None)
        cause = code.name if code else type(error).__name__
        raise JobError(f"The Spark Connect server at {url.split('/;')[0]} cannot be used ({cause}).") from None
    try:
        for name, value in conf.items():
            try:
                spark.conf.set(name, value)
            except failures.SPARK_ERRORS:
                raise JobError(f"conf: a running server cannot change {name}. Set it on the server.") from None
        yield spark
    finally:
        # A query outlives its client unless it is told to stop.
        with suppress(Exception):
            spark.interruptAll()
        with suppress(Exception):
            spark.stop()
        _keep_closed(spark)


def _keep_closed(spark: Any) -> None:
    """A session closes its client again when it is collected, at any time and in any thread.

    In PySpark 4.0 that shuts down a thread pool which all sessions share, so the next one's query fails or hangs.
    """
    spark.client.close = lambda: None


@contextmanager
def _sail(conf: Mapping[str, str]) -> Iterator[SparkSession]:
    if problem := installation.sail_problem():
        raise JobError(problem)
    # Statistics leave out NaN. With them, Sail reads a file of 0.5, NaN, 0.5 as three times 0.5.
    settings = {"SAIL_EXECUTION__COLLECT_STATISTICS": "false", "RUST_LOG": os.environ.get("RUST_LOG", "off")}
    # Sail recurses for each step of a plan, and an overflow kills the process. Only the part in use takes memory.
    settings["SAIL_RUNTIME__STACK_SIZE"] = str(2**29)
    # By itself Sail ends a session after 15 idle minutes. This one lasts as long as its job.
    settings["SAIL_SPARK__SESSION_TIMEOUT_SECS"] = str(365 * 24 * 3600)
    with environment(settings):
        try:
            from pysail.spark import SparkConnectServer

            server = SparkConnectServer(ip="127.0.0.1")
            server.start()
        except ModuleNotFoundError:
            raise JobError(
                'The engine sail is not installed. Install airflow-provider-dq with its extra "sail".'
            ) from None
        except BaseException as error:
            # A panic is no Exception, and its class cannot be imported.
            if not isinstance(error, ImportError) and type(error).__name__ != "PanicException":
                raise
            raise JobError(f"Sail did not start: {error}") from None
    try:
        assert server.listening_address
        with _connect(f"sc://127.0.0.1:{server.listening_address[1]}", conf) as spark:
            yield spark
    finally:
        server.stop()
