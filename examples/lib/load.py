"""Asks the pods of a server for keys, as fast as they answer."""

import contextlib
import http.client
import threading
from collections.abc import Iterator

from keys import Key, Worker
from pods import Pod

CLIENTS_PER_POD = 8
MOST_REQUESTS_PER_CLIENT = 1_000_000


def ask(pod: Pod) -> Key | None:
    """Gives None if the request is lost, as it may be while a worker starts or dies."""
    # A new connection each time, or one worker would get all of a client's requests.
    with contextlib.closing(http.client.HTTPConnection(pod.address, 8000, timeout=5)) as connection:
        try:
            connection.request("GET", "/")
            reply = connection.getresponse().read().decode()
        except (OSError, http.client.HTTPException):
            return None
    match reply.split():
        case ["id", value, "worker", pid] if reply.endswith("\n"):
            return Key(int(value), Worker(pod.name, int(pid)))
    return None


@contextlib.contextmanager
def load(pods: list[Pod], keys: list[Key]) -> Iterator[None]:
    """Appends to the keys until the block ends."""
    done = threading.Event()

    def client(pod: Pod) -> None:
        for _ in range(MOST_REQUESTS_PER_CLIENT):
            key = ask(pod)
            if key:
                keys.append(key)
            if done.wait(0 if key else 0.1):
                return

    clients = [threading.Thread(target=client, args=[pod]) for pod in pods for _ in range(CLIENTS_PER_POD)]
    for thread in clients:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in clients:
            thread.join()
