"""A process that `psilink.testbed` started stops with its parent, however that ends."""

import os
import signal
import threading

CHILD_VARIABLE = "PSILINK_STOP_WITH_PARENT"


def stop_with_parent() -> None:
    """The parent holds the other end of our standard input, and the system closes that when it dies."""

    def watch() -> None:
        while os.read(0, 1):
            pass
        signal.raise_signal(signal.SIGTERM)

    if os.environ.pop(CHILD_VARIABLE, None):
        threading.Thread(target=watch, daemon=True).start()
