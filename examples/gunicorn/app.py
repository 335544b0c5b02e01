"""Answers each request with a Snowflake id and the pid of the worker that made it."""

import functools
import os
import threading
from wsgiref.types import StartResponse, WSGIEnvironment

from snowflake import SnowflakeGenerator

generating = threading.Lock()


@functools.cache
def generator() -> SnowflakeGenerator:
    """Made at first use, because a worker gets its id after it has imported this module."""
    return SnowflakeGenerator(int(os.environ["WORKER_MACHINE_ID"]))


def application(_request: WSGIEnvironment, respond: StartResponse) -> list[bytes]:
    with generating:
        # The generator yields None while the millisecond is used up.
        new_id = next(value for value in generator() if value is not None)
    respond("200 OK", [("Content-Type", "text/plain")])
    return [f"id {new_id} worker {os.getpid()}\n".encode()]
