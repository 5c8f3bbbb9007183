"""The manual's Kafka example, killed with its JVM after a number of commits: kafka_victim SERVERS FOLDER COMMITS."""

import sys

from airflow_dq import split_stream
from airflow_dq._launch.sessions import session
from tests import manual
from tests.inline.victim import CONF, die_after
from tests.servers import jars

if __name__ == "__main__":
    servers, folder, commits = sys.argv[1:]
    example = {"split_stream": split_stream}
    exec(manual.blocks("spark-jobs.md", "python")[4], example)
    die_after(int(commits))
    with session("spark", CONF | {"spark.jars": ",".join(jars("kafka-connector"))}) as spark:
        example["gate_orders"](spark, servers, folder)
