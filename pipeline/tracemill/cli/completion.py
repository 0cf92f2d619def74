"""Names for the shell's Tab key. No query is run: views come from their files, and runs from the manifest."""

import os
import re

from typer import Context

import tracemill
from tracemill.errors import TracemillError


def view_names() -> list[str]:
    return list(tracemill.public_views())


def run_names(ctx: Context) -> list[str]:
    try:
        names = [name for name in tracemill.run_names(ctx.params.get("lake")) if name.isprintable()]
    except TracemillError:
        return []
    if os.environ.get("_TRACEMILL_COMPLETE") == "complete_bash":
        # Bash puts a completion on the command line as it is, and a run is named after someone else's folder.
        return [re.sub(r"[^\w@%+=:,./-]", r"\\\g<0>", name) for name in names]
    return names
