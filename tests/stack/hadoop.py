"""Hadoop's mini cluster, with HDFS and YARN, on loopback.

Every test environment loads this file, and that of Spark 3.5 has no HTTP client. So those are imported late.
"""

import ipaddress
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from tests.jvm import QUICK_JVM
from tests.servers import eventually, free_port, jars, serving

_RESOURCE_MANAGER_PORTS = (
    "address",
    "scheduler.address",
    "resource-tracker.address",
    "admin.address",
    "webapp.address",
)
_YARN = {
    "yarn.minicluster.fixed.ports": "true",
    "yarn.resourcemanager.hostname": "127.0.0.1",
    "yarn.resourcemanager.bind-host": "127.0.0.1",
    "yarn.nodemanager.hostname": "127.0.0.1",
    "yarn.nodemanager.bind-host": "127.0.0.1",
    "yarn.nodemanager.disk-health-checker.enable": "false",
    "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
    "yarn.nodemanager.container-monitor.enabled": "false",
    "yarn.nodemanager.env-whitelist": "JAVA_HOME,PATH,SPARK_LOCAL_IP",
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "100",
    # Room for two applications, so that only the gate keeps a retry from running beside the old job.
    "yarn.minicluster.yarn.nodemanager.resource.memory-mb": "16384",
    "yarn.scheduler.capacity.maximum-am-resource-percent": "1",
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": "100",
}
_LOGGING = """
log4j.rootLogger=WARN,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
"""


@dataclass
class Hadoop:
    folder: Path
    hdfs: str  # the URI of its root
    web_hdfs_port: int
    resource_manager: str

    @property
    def conf_dir(self):
        return self.folder / "conf"

    @property
    def files(self):
        """HDFS, as another client than the gate's sees it."""
        from fsspec.implementations.webhdfs import WebHDFS

        return WebHDFS("127.0.0.1", self.web_hdfs_port, user=psutil.Process().username())

    def upload(self, file, path):
        self.files.pipe_file(path, Path(file).read_bytes())
        return f"{self.hdfs}{path}"

    def applications(self, name):
        """YARN's reports on the applications of this name, the oldest first."""
        import requests

        answer = requests.get(f"http://{self.resource_manager}/ws/v1/cluster/apps", timeout=30)
        answer.raise_for_status()
        found = (answer.json()["apps"] or {}).get("app", [])
        return sorted((app for app in found if app["name"] == name), key=lambda app: app["id"])

    def driver_script(self, application):
        """The shell script with which YARN started the driver."""
        (script,) = self.folder.glob(f"**/*logDir*/{application['id']}/*_000001/launch_container.sh")
        return script.read_text()


def _write_site(file, settings):
    root = ElementTree.Element("configuration")
    for name, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = value
    ElementTree.ElementTree(root).write(file)


def _listens_on_loopback_only(process):
    listening = [c.laddr.ip for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"]
    return all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in listening)


@pytest.fixture(scope="session")
def hadoop(tmp_path_factory, bare_python):
    """The node's python3 has nothing installed."""
    class_path = jars("hadoop")
    folder, hdfs_port = tmp_path_factory.mktemp("hadoop"), free_port()
    addresses = {f"yarn.resourcemanager.{name}": f"127.0.0.1:{free_port()}" for name in _RESOURCE_MANAGER_PORTS}
    web = addresses["yarn.resourcemanager.webapp.address"]
    cluster = Hadoop(folder, f"hdfs://127.0.0.1:{hdfs_port}", free_port(), web)
    cluster.conf_dir.mkdir()
    _write_site(cluster.conf_dir / "core-site.xml", {"fs.defaultFS": cluster.hdfs, "hadoop.tmp.dir": f"{folder}/tmp"})
    _write_site(cluster.conf_dir / "hdfs-site.xml", {"dfs.replication": "1"})
    _write_site(cluster.conf_dir / "yarn-site.xml", _YARN | addresses)
    (cluster.conf_dir / "log4j.properties").write_text(_LOGGING)
    java_home = os.environ.get("JAVA_HOME") or str(Path(shutil.which("java")).resolve().parent.parent)
    command = [
        f"{java_home}/bin/java",
        *QUICK_JVM.split(),
        "-Xmx1g",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
    ]
    command += ["-cp", os.pathsep.join([str(cluster.conf_dir), *class_path])]
    command += [Path(__file__).with_name("MiniCluster.java"), str(hdfs_port), str(cluster.web_hdfs_port)]
    env = {"JAVA_HOME": java_home, "PATH": f"{bare_python.parent}{os.pathsep}{os.environ['PATH']}"}
    with serving(command, None, folder / "log", env, cwd=folder, stdin=subprocess.PIPE) as process:
        eventually(lambda: (folder / "ready").exists() or process.poll() is not None)
        assert process.poll() is None, (folder / "log").read_text()[-5000:]
        assert _listens_on_loopback_only(process)
        yield cluster
