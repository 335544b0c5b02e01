"""Tries one example in the throwaway cluster. examples/try runs this inside the cluster's network."""

import contextlib
import re
import sys
import time

from keys import Key, Worker, faults
from load import load
from pods import Failure, Pod, deploy, kill_container, kubectl, logs, remove, signal_process, started_pods, wait_for

# The servers, and the signal that makes each replace all its workers. The other examples print their keys.
RELOAD_SIGNALS = {"gunicorn": "HUP", "node-cluster": None, "php-fpm": "USR2"}
RELOADS = 3
LOAD_SECONDS = 5


def printed_keys(worker: Worker, *options: str) -> list[Key]:
    return [Key(int(value), worker) for value in re.findall(r"^id (\d+)\n", logs(worker.pod, *options), re.MULTILINE)]


def try_printer(example: str, pods: list[Pod], keys: list[Key]) -> str:
    def await_keys(workers: list[Worker]) -> None:
        for worker in workers:
            wait_for(f"a key from {worker}", lambda worker=worker: printed_keys(worker, "--tail=10"))
        time.sleep(LOAD_SECONDS)

    def restarted() -> bool:
        return any(pod.name == victim.pod and pod.restarts == 1 and pod.running for pod in started_pods(example))

    victim, *others = [Worker(pod.name, 0) for pod in pods]
    successor = Worker(victim.pod, 1)
    await_keys([victim, *others])
    kill_container(pods[0])
    wait_for(f"{victim.pod} to restart", restarted)
    await_keys([successor])
    keys += printed_keys(victim, "--previous")
    for worker in [successor, *others]:
        keys += printed_keys(worker)
    return "a killed container"


def try_server(example: str, pods: list[Pod], keys: list[Key], workers_per_pod: int) -> str:
    target = pods[0].name
    retired: set[Worker] = set()

    def live_workers(pod: str) -> set[Worker]:
        return {key.worker for key in keys.copy() if key.worker.pod == pod} - retired

    def await_workers(pod: str) -> None:
        wait_for(f"keys from {workers_per_pod} workers of {pod}", lambda: len(live_workers(pod)) >= workers_per_pod)

    with load(pods, keys):
        for pod in pods:
            await_workers(pod.name)
        time.sleep(LOAD_SECONDS)
        for signal in ("KILL", "TERM"):
            victim = min(live_workers(target))
            retired.add(victim)
            signal_process(target, signal, victim.process)
            await_workers(target)
        reload_signal = RELOAD_SIGNALS[example]
        for _ in range(RELOADS if reload_signal else 0):
            retired.update(live_workers(target))
            signal_process(target, reload_signal, 1)
            await_workers(target)
        time.sleep(LOAD_SECONDS)
    return f"2 killed workers and {RELOADS} reloads" if reload_signal else "2 killed workers"


def try_without_label(example: str) -> None:
    """A forgotten label must stop the program, not leave it to guess an id."""
    name = f"{example}-unlabelled"

    def phase() -> str:
        return kubectl("get", "pod", name, "--output=jsonpath={.status.phase}")

    kubectl("run", name, f"--image=localhost/{example}:dev", "--restart=Never")
    try:
        wait_for("a pod without the label to fail", lambda: phase() == "Failed")
        output = kubectl("logs", name)
    finally:
        kubectl("delete", "pod", name, "--wait=false")
    if re.search(r"^id \d", output, re.MULTILINE) or not re.search("(MACHINE|WORKER|DATACENTER)_ID", output):
        raise Failure(f"a pod without the label did not stop for want of an id:\n{output}")


def try_example(example: str) -> str:
    deployment = deploy(example)
    wait_for("the pods to start", lambda: len(started_pods(example)) == deployment["replicas"])
    pods = started_pods(example)
    keys: list[Key] = []
    if example in RELOAD_SIGNALS:
        count = int(deployment["template"]["metadata"]["annotations"]["machineid.dev/count"])
        ordeal = try_server(example, pods, keys, count)
    else:
        ordeal = try_printer(example, pods, keys)
    if found := faults(keys, {pod.name: pod.machine_ids for pod in pods}):
        raise Failure("\n  ".join([f"among {len(keys):,} keys:", *found]))
    remove(example)
    try_without_label(example)
    workers, machine_ids = {key.worker for key in keys}, {key.machine_id for key in keys}
    return f"{len(keys):,} distinct keys from {len(workers)} processes with {len(machine_ids)} ids, through {ordeal}"


def main(example: str) -> None:
    try:
        print(f"{example}: {try_example(example)}")
    except Failure as failure:
        with contextlib.suppress(Failure):
            selector = f"--selector=app={example}"
            print(kubectl("get", "pods", selector), file=sys.stderr)
            print(kubectl("logs", selector, "--all-containers", "--prefix", "--ignore-errors"), file=sys.stderr)
        with contextlib.suppress(Failure):
            remove(example)
        sys.exit(f"FAILED: {example}: {failure}")


if __name__ == "__main__":
    main(sys.argv[1])
