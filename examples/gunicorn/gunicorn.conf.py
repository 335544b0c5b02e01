"""Gives each worker one of the container's machine ids, as WORKER_MACHINE_ID."""

import fcntl
import os
import sys
import tempfile
import time

from gunicorn.workers.base import Worker

machine_ids = [int(text) for text in os.environ["MACHINE_IDS"].split(",")]
workers = len(machine_ids)


def lock(machine_id: int) -> bool:
    """Takes an id for the life of this process. The kernel frees it, however the process ends."""
    path = os.path.join(tempfile.gettempdir(), f"machine-id-{machine_id}.lock")
    descriptor = os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return False
    return True


def post_worker_init(worker: Worker) -> None:
    """Waits for a free id: a reload starts the new workers before the old ones have ended."""
    while worker.alive and os.getppid() == worker.ppid:
        machine_id = next(filter(lock, machine_ids), None)
        # After a lock, this pause leaves the previous holder's last millisecond behind.
        time.sleep(0.01)
        if machine_id is not None:
            os.environ["WORKER_MACHINE_ID"] = str(machine_id)
            worker.log.info("Worker %s has machine id %s", worker.pid, machine_id)
            return
        worker.notify()
    sys.exit(0)
