"""The command's entry point, and the one place where errors become messages and exit codes."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

import tracemill
from tracemill.cli import (
    comparison_commands,
    ingest_commands,
    inspect_command,
    lake_commands,
    plan_command,
    speed_commands,
)
from tracemill.errors import TracemillError, UsageError, with_flags

app = typer.Typer(
    name="tracemill",
    help="Turn folders of profiler traces and tensor dumps into Parquet, and query them with SQL.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    ingest_commands.run,
    ingest_commands.ingest,
    ingest_commands.dump,
    comparison_commands.compare,
    inspect_command.inspect,
    plan_command.plan,
    speed_commands.diff,
    speed_commands.trend,
    comparison_commands.what_if,
    lake_commands.report,
    lake_commands.export,
    lake_commands.query,
    lake_commands.views,
    lake_commands.show,
    lake_commands.runs,
    lake_commands.remove,
    lake_commands.check,
):
    app.command()(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"tracemill {version('tracemill')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def _stop_queries_on_ctrl_c() -> None:
    """Python's handler waits for the main thread, which DuckDB may keep until its query is over."""

    def watch() -> None:
        while number := os.read(signals, 1):
            if number[0] == signal.SIGINT:
                tracemill.interrupt()

    if os.name == "posix":
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        threading.Thread(target=watch, daemon=True).start()


def main() -> None:
    # Imports make many objects and no garbage. Searching them, on the way and at exit, is a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    _stop_queries_on_ctrl_c()
    execute(sys.argv[1:])


def execute(arguments: list[str]) -> None:
    """Run one command line, and exit."""
    try:
        with quiet_when_closed():
            app(arguments, prog_name="tracemill")
    except (TracemillError, OSError) as error:
        from tracemill.cli.terminal import complain

        complain(with_flags(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)


# What a shell reports for SIGPIPE. Not 0, since the command may have stopped before a gate that would have tripped.
_CLOSED_PIPE_STATUS = 141


@contextmanager
def quiet_when_closed() -> Iterator[None]:
    _write_utf8()
    try:
        try:
            yield
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except (BrokenPipeError, SystemExit) as error:
        # Typer and Rich each turn a closed pipe into status 1, which here means that the work failed.
        if isinstance(error, SystemExit) and not isinstance(error.__context__, BrokenPipeError):
            raise
        # Python flushes both streams as it exits, and would complain again.
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        sys.exit(_CLOSED_PIPE_STATUS)


def _write_utf8() -> None:
    """A terminal keeps its own encoding, and what that lacks is spelt out."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
