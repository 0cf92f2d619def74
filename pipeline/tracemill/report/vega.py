"""The JavaScript that draws the charts, to be put inside a page."""

import os
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from tracemill.errors import TracemillError
from tracemill.report.chart import VEGA_LITE_VERSION
from tracemill.storage.outputs import drafted


def vega_script() -> str:
    """Bundling it takes seconds, so it is kept in the user's cache folder, if that can be written."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (never raises)
    path = Path(home, "tracemill", f"vega-lite-{VEGA_LITE_VERSION}-{version('vl-convert-python')}.js")
    with suppress(OSError, UnicodeError):
        if script := path.read_text("utf-8"):
            return script
    import vl_convert

    script = vl_convert.javascript_bundle(vl_version=VEGA_LITE_VERSION)  # type: ignore[call-arg, unused-ignore]
    if path.is_absolute():
        with suppress(OSError, TracemillError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with drafted(path) as draft:
                draft.write_text(script, "utf-8")
    return script
