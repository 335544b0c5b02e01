"""Deploys an example and looks at its pods, with kubectl."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from signal import SIGKILL
from typing import Any, NamedTuple

EXAMPLES = Path(__file__).resolve().parent.parent
DEADLINE_SECONDS = 240
# The ids start at 0b10110_01101, so a swap of their halves, or the loss of one, gives other numbers.
FIRST_ID = 717


class Failure(Exception):
    pass


class Pod(NamedTuple):
    name: str
    address: str
    machine_ids: set[int]
    container_id: str
    restarts: int
    running: bool


def run(*command: str, stdin: str = "") -> str:
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if result.returncode:
        raise Failure(f"{' '.join(command)}: {result.stderr.strip()}")
    return result.stdout


def kubectl(*arguments: str, stdin: str = "") -> str:
    return run("kubectl", "--request-timeout=60s", *arguments, stdin=stdin)


def wait_for(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise Failure(f"gave up waiting for {what}")
        time.sleep(0.5)


def deploy(example: str) -> dict[str, Any]:
    """Applies the example's app.yaml, with high ids and a fast pace. Gives the Deployment's spec."""
    text = (EXAMPLES / example / "app.yaml").read_text().replace("${IMAGE}", f"localhost/{example}:dev")
    manifest = json.loads(kubectl("apply", "--dry-run=client", "--output=json", "--filename=-", stdin=text))
    specs = {item["kind"]: item.get("spec") for item in manifest["items"]}
    specs["MachineIdNamespace"]["reserved"] = [{"from": 0, "to": FIRST_ID - 1}]
    specs["Deployment"]["template"]["spec"]["containers"][0]["env"] = [
        {"name": "INTERVAL_MS", "value": "1"},
        # Three JVMs start at once, perhaps on two cores.
        {"name": "JAVA_TOOL_OPTIONS", "value": "-XX:TieredStopAtLevel=1"},
    ]
    kubectl("apply", "--filename=-", stdin=json.dumps(manifest))
    return specs["Deployment"]


def remove(example: str) -> None:
    kubectl("delete", "deployment", example, "--ignore-not-found", "--cascade=foreground", "--timeout=2m")


def started_pods(example: str) -> list[Pod]:
    found = []
    for pod in json.loads(kubectl("get", "pods", f"--selector=app={example}", "--output=json"))["items"]:
        for container in pod["status"].get("containerStatuses", []):
            if container["name"] == "app" and "containerID" in container and "podIP" in pod["status"]:
                ids = pod["metadata"]["annotations"]["machineid.dev/ids"]
                found.append(
                    Pod(
                        name=pod["metadata"]["name"],
                        address=pod["status"]["podIP"],
                        machine_ids={int(text) for text in ids.split(",")},
                        container_id=container["containerID"],
                        restarts=container["restartCount"],
                        running="running" in container["state"],
                    )
                )
    return found


def logs(pod: str, *options: str) -> str:
    return kubectl("logs", pod, "--container=app", *options)


def signal_process(pod: str, signal: str, pid: int) -> None:
    kubectl("exec", pod, "--container=app", "--", "kill", f"-{signal}", str(pid))


def kill_container(pod: Pod) -> None:
    """From outside, because nothing inside a container can kill its first process. /proc shows only the cluster."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if pod.container_id.removeprefix("containerd://") in (process / "cgroup").read_text():
                os.kill(int(process.name), SIGKILL)
