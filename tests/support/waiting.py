import time


def wait_for(condition, timeout=20):
    """Calls `condition` until it returns something truthy, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() >= deadline:
            raise AssertionError(f"{condition!r} still gave {value!r} after {timeout} s")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value
