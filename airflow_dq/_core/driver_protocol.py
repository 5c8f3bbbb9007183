"""The names on which a task and its driver agree."""

FOLDER_FLAG = "--dq-job"  # before the job's folder, which has the files below
KEY_FLAG = "--dq-key"  # before the key to the secrets
KEY_VARIABLE = "AIRFLOW_DQ_KEY"  # that key, where the task can set the driver's environment
REQUEST = "request.json"
SEALED = "sealed.txt"  # the secrets, encrypted
SEALED_VARIABLE = "AIRFLOW_DQ_SEALED"  # their file, for a driver on the task's machine
ANSWER = "answer.json"
HEARTBEAT = "heartbeat.txt"  # the seconds within which a waiting task writes it again, and a count
OWNER_VARIABLE = "AIRFLOW_DQ_OWNER"  # "host:process id" of the task
SHARE_WORK_DIR = (
    "Several workers or a remote driver need a shared work_dir: set that argument, or [dq] work_dir, "
    "to a mount or URI that all of them reach."
)
