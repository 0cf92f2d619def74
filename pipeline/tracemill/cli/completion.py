"""Names for the shell's Tab key. No query is run: views come from the package, and runs from the manifest."""

import os
import re

from typer import Context

from tracemill.errors import TracemillError


def view_names() -> list[str]:
    from tracemill.lake.catalog import public_views

    return list(public_views())


def run_names(ctx: Context) -> list[str]:
    from tracemill.lake.store import Store

    try:
        names = sorted(name for name in Store(ctx.params.get("lake")).read().runs if name.isprintable())
    except TracemillError:
        return []
    if os.environ.get("_TRACEMILL_COMPLETE") == "complete_bash":
        # Bash puts a completion on the command line as it is, and a run is named after someone else's folder.
        return [re.sub(r"[^\w@%+=:,./-]", r"\\\g<0>", name) for name in names]
    return names
