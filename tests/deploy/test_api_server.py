"""A real API server takes each overlay without a warning, and takes an upgrade of them."""

import json
import re
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.deploy import manifests
from tests.support.waiting import eventually
from tools.kubernetes import Kubernetes

pytestmark = pytest.mark.exhaustive

OVERLAYS = (*manifests.OVERLAYS, "spark")

# A cluster's Gateway brings the real definition. This one takes any fields.
HTTP_ROUTES = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: httproutes.gateway.networking.k8s.io
  annotations: {api-approved.kubernetes.io: unapproved}
spec:
  group: gateway.networking.k8s.io
  scope: Namespaced
  names: {kind: HTTPRoute, plural: httproutes}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    server = Kubernetes(tmp_path_factory.mktemp("kubernetes"))
    try:
        server.start()
        server.start_controllers(
            *("deployment", "replicaset", "statefulset", "serviceaccount"),
            *("ttl-after-finished", "garbage-collector"),
        )
        succeeded(apply(server, HTTP_ROUTES))
        succeeded(server.kubectl("wait", "--for=condition=Established", "--filename=-", text=HTTP_ROUTES))
        # Spark's is added to the managed one, as an operator would.
        for overlay in OVERLAYS:
            succeeded(apply(server, manifests.text_of(overlay)))
        yield server
    finally:
        server.kill()


def succeeded(result):
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def apply(server, text, *flags):
    return server.kubectl("apply", "--filename=-", *flags, text=text)


def listed(server, overlay, kind):
    [namespace] = manifests.objects(overlay, "Namespace")
    return json.loads(succeeded(server.kubectl("get", kind, "-n", namespace, "--output=json")))["items"]


def finish(server, job):
    """As the Job controller would have, two minutes ago."""
    then = f"{datetime.now(UTC) - timedelta(minutes=2):%FT%TZ}"
    conditions = [
        {"type": each, "status": "True", "lastTransitionTime": then}
        for each in ("SuccessCriteriaMet", "Complete")
    ]
    status = {"startTime": then, "completionTime": then, "succeeded": 1, "conditions": conditions}
    patch = ["--subresource=status", "--type=merge", "--patch", json.dumps({"status": status})]
    succeeded(server.kubectl("patch", "job", job, "-n", "lastgood", *patch))


@pytest.mark.parametrize("overlay", ["trial", "spark"])
async def test_every_workload_gets_a_pod_in_a_restricted_namespace(kubernetes, overlay):
    [namespace] = manifests.objects(overlay, "Namespace").values()
    wanted = manifests.pods(overlay, "Deployment", "StatefulSet").values()

    def admitted():
        return {pod["metadata"]["labels"][manifests.NAME] for pod in listed(kubernetes, overlay, "pods")}

    assert namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"
    await eventually(lambda: admitted() == {pod["metadata"]["labels"][manifests.NAME] for pod in wanted})
    for pod in listed(kubernetes, overlay, "pods"):
        assert not any("projected" in volume for volume in pod["spec"]["volumes"]), "It has a token."


def test_a_deployment_that_is_not_restricted_is_refused(kubernetes):
    text = json.dumps(manifests.objects("managed", "Deployment")["web-svc"]).replace("web-svc", "loose", 1)
    loose = text.replace('"allowPrivilegeEscalation": false', '"allowPrivilegeEscalation": true')
    template = json.loads(loose)["spec"]["template"]
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        **template,
        "metadata": {"name": "loose", "namespace": "lastgood"},
    }

    succeeded(apply(kubernetes, text, "--dry-run=server"))
    warned = apply(kubernetes, loose, "--dry-run=server")
    refused = apply(kubernetes, json.dumps(pod))

    assert warned.returncode and 'would violate PodSecurity "restricted:latest"' in warned.stderr
    assert refused.returncode and 'forbidden: violates PodSecurity "restricted:latest"' in refused.stderr


async def test_the_next_version_can_be_applied_once_the_migrations_have_finished(kubernetes):
    upgrade = re.sub(r"/lastgood:[\d.]+", "/lastgood:next", manifests.text_of("spark"))

    for job in manifests.objects("managed", "Job"):
        finish(kubernetes, job)
    await eventually(lambda: not listed(kubernetes, "managed", "jobs"))
    succeeded(apply(kubernetes, upgrade))

    workloads = listed(kubernetes, "managed", "jobs,deployments")
    images = [each["image"] for load in workloads for each in manifests.containers(load["spec"]["template"])]
    assert Counter(images) == {
        "registry.example.com/lastgood:next": 7 + 7 + 8,
        "registry.example.com/lastgood-spark:4.3.0": 2,
    }
