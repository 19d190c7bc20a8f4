import time


def wait_until(condition, what="", *, timeout=60, interval=0.05):
    """Return the condition's first true value. `what` describes it on failure, and may be a function."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            described = what() if callable(what) else what or condition.__qualname__
            raise AssertionError(f"Waited {timeout} s in vain for {described}")
        time.sleep(interval)
    return value
