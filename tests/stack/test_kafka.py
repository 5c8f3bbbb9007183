import json
import subprocess
import sys

import pytest
from kafka import KafkaProducer

from tests.helpers import ROOT, rows_in
from tests.jvm import QUICK_JVM
from tests.servers import free_port, jars, serving

pytestmark = pytest.mark.stack


@pytest.fixture
def broker(tmp_path_factory):
    """The address of a Kafka broker that is its own controller."""
    folder, port, controller = tmp_path_factory.mktemp("kafka"), free_port(), free_port()
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        "log.dirs": folder / "data",
        "num.partitions": 2,
        "offsets.topic.replication.factor": 1,
    }
    file = folder / "server.properties"
    file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    java = ["java", *QUICK_JVM.split(), "-cp", ":".join(jars("kafka"))]
    subprocess.run([*java, "kafka.tools.StorageTool", "format", "-t", "dq-tests", "-c", file], check=True)
    with serving([*java, "kafka.Kafka", file], port, folder / "log"):
        yield f"127.0.0.1:{port}"


def send(broker, messages):
    producer = KafkaProducer(bootstrap_servers=broker, acks="all")
    for sent in [producer.send("orders", message.encode()) for message in messages]:
        sent.get(timeout=60)
    producer.close()


def test_a_stream_from_kafka_that_is_killed_and_restarted_has_each_message_once(broker, tmp_path):
    def run(commits):
        command = [sys.executable, "-m", "tests.stack.kafka_victim", broker, tmp_path, str(commits)]
        return subprocess.run(command, cwd=ROOT).returncode

    amounts = {id: -1 if id % 5 == 0 else id for id in range(300)}
    messages = [json.dumps({"id": id, "amount": amount}) for id, amount in amounts.items()]
    send(broker, [*messages[:250], "{not json"])
    # It dies in the second micro-batch, when the rows are written and Spark has not noted that yet.
    assert run(commits=4) == -9
    assert 100 < len(rows_in(tmp_path / "silver")) < 200
    send(broker, messages[250:])
    assert run(commits=0) == 0

    kept, dropped = rows_in(tmp_path / "silver"), rows_in(tmp_path / "quarantine")
    assert sorted(row["id"] for row in kept) == [id for id, amount in amounts.items() if amount >= 0]
    assert sorted(row["message"] for row in [*kept, *dropped]) == sorted([*messages, "{not json"])
