"""A real API server, in which no pod can run. A thread plays the Spark Operator and the nodes."""

import json
import subprocess
import threading
from contextlib import contextmanager, suppress

from tests.helpers import ROOT
from tests.servers import PASSWORD, eventually, free_port, require, serving

APPLICATIONS = {"group": "sparkoperator.k8s.io", "version": "v1beta2", "plural": "sparkapplications"}
DRIVER = "spark-kubernetes-driver"
_ANY_OBJECT = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
_DEFINITION = {
    "metadata": {
        "name": "sparkapplications.sparkoperator.k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved"},
    },
    "spec": {
        "group": APPLICATIONS["group"],
        "scope": "Namespaced",
        "names": {"kind": "SparkApplication", "plural": APPLICATIONS["plural"]},
        "versions": [
            {"name": "v1beta2", "served": True, "storage": True, "schema": _ANY_OBJECT, "subresources": {"status": {}}}
        ],
    },
}


class Kubernetes:
    def __init__(self, url, config_file):
        from kubernetes import client, config

        self.url, self.config_file = url, config_file
        self.client = config.new_client_from_config(str(config_file))
        self.core, self.custom = client.CoreV1Api(self.client), client.CustomObjectsApi(self.client)

    def set_up(self):
        from kubernetes import client

        with suppress(Exception):  # until the server is ready
            self.core.create_namespace({"metadata": {"name": "spark"}})
        with suppress(Exception):
            client.ApiextensionsV1Api(self.client).create_custom_resource_definition(_DEFINITION)
        with suppress(Exception):
            return self.core.read_namespace("spark") and self.applications() == []

    def applications(self):
        return self.custom.list_namespaced_custom_object(namespace="spark", **APPLICATIONS)["items"]

    def pods(self):
        return self.core.list_namespaced_pod("spark").items

    def tell(self, pod, exit_code=None):
        """That its driver runs, or has ended."""
        ended = {"terminated": {"exitCode": exit_code, "reason": "OOMKilled" if exit_code == 137 else "Completed"}}
        container = {"name": DRIVER, "image": "x", "imageID": "x", "ready": exit_code is None, "restartCount": 0}
        container["state"] = {"running": {}} if exit_code is None else ended
        phase = {None: "Running", 0: "Succeeded"}.get(exit_code, "Failed")
        self.core.patch_namespaced_pod_status(
            pod, "spark", {"status": {"phase": phase, "containerStatuses": [container]}}
        )


@contextmanager
def api_server(folder):
    programs = ROOT / ".tools/kubernetes/bin"
    require((programs / "kube-apiserver").exists(), "Kubernetes (make .tools/kubernetes/.ready)")
    store, peers, port = free_port(), f"http://127.0.0.1:{free_port()}", free_port()
    etcd = [programs / "etcd", f"--data-dir={folder}/etcd", f"--listen-peer-urls={peers}"]
    etcd += [f"--{name}-client-urls=http://127.0.0.1:{store}" for name in ("listen", "advertise")]
    etcd += [f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"]
    subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], check=True, capture_output=True)
    (folder / "tokens").write_text(f"{PASSWORD},admin,1,system:masters\n")
    options = {
        "etcd-servers": f"http://127.0.0.1:{store}",
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "cert-dir": folder,
        "token-auth-file": folder / "tokens",
        "service-account-key-file": folder / "key",
        "service-account-signing-key-file": folder / "key",
        "service-account-issuer": "https://127.0.0.1",
        "service-cluster-ip-range": "10.0.0.0/24",
        "disable-admission-plugins": "ServiceAccount",
    }
    server = [programs / "kube-apiserver", *(f"--{name}={value}" for name, value in options.items())]
    url = f"https://127.0.0.1:{port}"
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "c", "cluster": {"server": url, "certificate-authority": f"{folder}/apiserver.crt"}}],
        "users": [{"name": "u", "user": {"token": PASSWORD}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    (folder / "config").write_text(json.dumps(config))
    with serving(etcd, store, folder / "etcd.log"), serving(server, port, folder / "server.log"):
        kubernetes = Kubernetes(url, folder / "config")
        eventually(kubernetes.set_up)
        yield kubernetes


@contextmanager
def for_each_new(listing, handle):
    """Meanwhile, call `handle` with each new value of the dict that `listing` returns."""
    ended, seen = threading.Event(), set(listing())

    def control():
        while not ended.wait(0.2):
            for name, found in listing().items():
                if name not in seen:
                    seen.add(name)
                    handle(found)

    controller = threading.Thread(target=control)
    controller.start()
    try:
        yield
    finally:
        ended.set()
        controller.join()
