import time


def eventually(check, seconds=60):
    """The first true value that `check` gives. The limit is only there to end a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return value
