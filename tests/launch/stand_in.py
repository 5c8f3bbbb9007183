"""A spark-submit for what cannot run here. It notes how it was called, then misbehaves or runs the job locally."""

import itertools
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from airflow_dq._core import driver_protocol, wire
from airflow_dq._core.jobs import Answer, Request
from airflow_dq._core.measurements import Measurements, RuleMeasurement
from airflow_dq._launch.installation import spark_home

notes, behaviour, *arguments = sys.argv[1:]
script, folder = arguments[-3], Path(arguments[-1])
work_files = {file.name: file.read_text() for file in folder.iterdir()}
Path(notes).write_text(json.dumps({"arguments": arguments, "work_files": work_files}))
request = wire.loads(work_files[driver_protocol.REQUEST], Request)
passing = Measurements(1, 0, {rule.name: RuleMeasurement(1, 0) for rule in request.job.plan.rules})

if behaviour == "half":
    answer = wire.dumps(Answer(request.fingerprint, passing))
    (folder / driver_protocol.ANSWER).write_text(answer[: len(answer) // 2])
elif behaviour == "stale":
    (folder / driver_protocol.ANSWER).write_text(
        wire.dumps(Answer(replace(request, nonce="earlier").fingerprint, passing))
    )
elif behaviour == "crash":
    print('Exception in thread "main" java.lang.OutOfMemoryError: Java heap space\n' + "\tat a.b.C(C.java:1)\n" * 99)
    sys.exit(1)
elif behaviour == "cluster":
    # As in cluster mode, the driver inherits no variable but those that the command line hands over.
    conf = dict(value.split("=", 1) for flag, value in itertools.pairwise(arguments) if flag == "--conf")
    env = {name.rpartition(".")[2]: value for name, value in conf.items() if "Env." in name}
    env |= {"PATH": os.environ["PATH"], "SPARK_HOME": str(spark_home()), "SPARK_LOCAL_IP": "127.0.0.1"}
    shipped = arguments[arguments.index("--jars") :][:2]
    local = [
        "--driver-java-options",
        "-XX:TieredStopAtLevel=1",
        "-c",
        "spark.log.level=OFF",
        "-c",
        "spark.ui.enabled=false",
    ]
    command = [spark_home() / "bin/spark-submit", *local, *shipped, script, *arguments[-2:]]
    code = subprocess.run(command, env=env, cwd=folder, capture_output=True).returncode
    print(f"Application status for spark-1, pod name: dq-1-driver\nexit code: {code}")
    sys.exit(code)
