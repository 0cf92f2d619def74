"""Run the real command on a pseudo-terminal."""

import os
import select
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

# It makes the terminal the controlling one, so that Ctrl-C becomes a signal, which a background job would ignore.
START = """import fcntl, signal, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)
import tracemill.__main__"""


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.unread = descriptor, process, b""

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def until(self, text):
        """What is printed up to this text."""
        while text.encode() not in self.unread:
            assert self._read(), f"{text!r} is not in {self.unread!r}"
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def rest(self):
        while self._read():
            pass
        return self.unread.decode()

    def _read(self):
        with suppress(OSError):  # Linux reports the end as an error.
            if select.select([self.descriptor], [], [], 60)[0] and (data := os.read(self.descriptor, 65536)):
                self.unread += data
                return True
        return False


@contextmanager
def on_terminal(*arguments, columns=80, **variables):
    termios = pytest.importorskip("termios")
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (40, columns))
    inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")}
    with subprocess.Popen(
        [sys.executable, "-c", START, *map(str, arguments)],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        env=inherited | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"} | variables,
    ) as process:
        os.close(theirs)
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)
