"""Finds and ends applications on YARN and Kubernetes, where in cluster mode they outlive spark-submit and the task.

An application is found by a tag. Spark's own clients ask, so they log in as spark-submit does.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from airflow_dq._launch.hadoop import HadoopClient
from airflow_dq._launch.launcher import Launcher

_YARN_CLIENT_SETTINGS = {
    # By default, the client keeps trying a dead ResourceManager for 15 minutes.
    "yarn.resourcemanager.connect.max-wait.ms": "20000",
    "yarn.resourcemanager.connect.retry-interval.ms": "2000",
    "ipc.client.connect.max.retries": "0",
    "ipc.client.connect.max.retries.on.timeouts": "0",
    "yarn.client.application-client-protocol.poll-timeout-ms": "60000",
    "yarn.timeline-service.enabled": "false",
}


class Application(NamedTuple):
    id: str
    has_ended: bool
    diagnostics: str


@dataclass(frozen=True)
class Cluster(ABC):
    client: HadoopClient
    master: str

    @abstractmethod
    def tagging(self, tags: list[str], conf: Mapping[str, Any]) -> dict[str, str]:
        """The settings that give an application these tags, beside those of the user's conf."""

    @abstractmethod
    def detaching(self) -> dict[str, str]:
        """The settings with which spark-submit ends once the cluster has the application."""

    @abstractmethod
    def applications(self, tag: str) -> list[Application]: ...

    @abstractmethod
    def end(self, tag: str) -> list[str]:
        """Return the ids of those that had not ended."""


class Yarn(Cluster):
    def tagging(self, tags: list[str], conf: Mapping[str, Any]) -> dict[str, str]:
        return {"spark.yarn.tags": ",".join(str(tag) for tag in [conf.get("spark.yarn.tags"), *tags] if tag)}

    def detaching(self) -> dict[str, str]:
        return {"spark.yarn.submit.waitAppCompletion": "false"}

    def applications(self, tag: str) -> list[Application]:
        with self._reports(tag) as (_, reports):
            return [self._application(report) for report in reports]

    def end(self, tag: str) -> list[str]:
        with self._reports(tag) as (yarn, reports):
            running = [report for report in reports if not self._application(report).has_ended]
            for report in running:
                yarn.killApplication(report.getApplicationId())  # returns once it has ended
            return [report.getApplicationId().toString() for report in running]

    def _application(self, report: Any) -> Application:
        state = report.getYarnApplicationState().toString()
        said = f"{state}. {report.getDiagnostics() or ''}"
        return Application(report.getApplicationId().toString(), state in ("FINISHED", "FAILED", "KILLED"), said)

    @contextmanager
    def _reports(self, tag: str) -> Iterator[tuple[Any, list[Any]]]:
        with self.client.explaining("YARN could not be asked", "Check HADOOP_CONF_DIR and the ResourceManager."):
            jvm = self.client.jvm()
            if not any(map(jvm.java.lang.System.getenv, ("HADOOP_CONF_DIR", "YARN_CONF_DIR"))):
                yield None, []  # spark-submit refuses YARN without one of them, so nothing was submitted from here
                return
            configuration = jvm.org.apache.hadoop.yarn.conf.YarnConfiguration(self.client.configuration())
            for name, value in _YARN_CLIENT_SETTINGS.items():
                configuration.set(name, value)
            yarn = jvm.org.apache.hadoop.yarn.client.api.YarnClient.createYarnClient()
            yarn.init(configuration)
            yarn.start()
            try:
                yield yarn, list(yarn.getApplications(None, None, jvm.java.util.Collections.singleton(tag)))
            finally:
                yarn.stop()


class Kubernetes(Cluster):
    """An application is its driver's pod, and a tag is the name of a label. The executors go with that pod."""

    def tagging(self, tags: list[str], conf: Mapping[str, Any]) -> dict[str, str]:
        return {f"spark.kubernetes.driver.label.{tag}": "true" for tag in tags}

    def detaching(self) -> dict[str, str]:
        return {"spark.kubernetes.submission.waitAppCompletion": "false"}

    def applications(self, tag: str) -> list[Application]:
        with self._pods() as pods:
            return [self._application(pod) for pod in pods.withLabelSelector(tag).list().getItems()]

    def end(self, tag: str) -> list[str]:
        with self._pods() as pods:
            found = map(self._application, pods.withLabelSelector(tag).list().getItems())
            running = [application.id for application in found if not application.has_ended]
            for name in running:
                pods.withName(name).delete()
            return running

    def _application(self, pod: Any) -> Application:
        status = pod.getStatus()
        # A sidecar keeps the pod running after the driver's container has ended.
        drivers = [one for one in status.getContainerStatuses() if one.getName() == "spark-kubernetes-driver"]
        end = drivers[0].getState().getTerminated() if drivers else None
        said = [status.getPhase(), status.getMessage(), end and f"{end.getReason()}, exit code {end.getExitCode()}"]
        has_ended = bool(end) or status.getPhase() in ("Succeeded", "Failed")
        return Application(pod.getMetadata().getName(), has_ended, ". ".join(filter(None, said)))

    @contextmanager
    def _pods(self) -> Iterator[Any]:
        fix = "Check the master's address, and that this user may list and delete pods."
        with self.client.explaining("Kubernetes could not be asked", fix):
            jvm = self.client.jvm()
            conf, k8s = jvm.org.apache.spark.SparkConf(), jvm.org.apache.spark.deploy.k8s
            namespace = conf.get("spark.kubernetes.namespace", "default")
            address = self.master.removeprefix("k8s://")
            factory = getattr(getattr(k8s, "SparkKubernetesClientFactory$"), "MODULE$")
            kubernetes = factory.createKubernetesClient(
                address if "://" in address else f"https://{address}",
                jvm.scala.Option.apply(namespace),
                "spark.kubernetes.authenticate.submission",
                getattr(getattr(k8s, "SparkKubernetesClientFactory$ClientType$"), "MODULE$").Submission(),
                conf,
                jvm.scala.Option.empty(),
            )
            try:
                yield kubernetes.pods().inNamespace(namespace)
            finally:
                kubernetes.close()


def cluster_of(launcher: Launcher) -> Cluster | None:
    """None unless the launcher's jobs run in cluster mode on one of the two."""
    if not (launcher.is_remote and (launcher.is_yarn or launcher.is_kubernetes)):
        return None
    return (Yarn if launcher.is_yarn else Kubernetes)(launcher.hadoop_client(), launcher.master)


def task_tag(owner: str) -> str:
    return f"airflow-dq-task-{owner}"


def job_tag(nonce: str) -> str:
    """Unlike the task's tag, it never matches a later try's application."""
    return f"airflow-dq-job-{nonce}"
