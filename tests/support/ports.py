"""Ports for servers that start later, or start again."""

import os
import random
import socket
from contextlib import suppress

# Below the range that the system hands out, where any other socket could take a port before its server binds it.
# Each test process has a thousand of its own.
_FIRST = 20_000 + 1_000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 12)
_UNUSED = iter(random.SystemRandom().sample(range(_FIRST, _FIRST + 1_000), 1_000))


def free_port():
    for port in _UNUSED:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError(f"No port from {_FIRST} on is free.")
