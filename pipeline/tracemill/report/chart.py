"""A chart: its rows, the SQL that gave them, and its Vega-Lite specification."""

import math
import os
import re
import textwrap
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracemill.analysis.outputs import drafted
from tracemill.errors import UsageError
from tracemill.lake.database import Row

if TYPE_CHECKING:
    import polars as pl

# Part of a Vega-Lite specification. Altair would take a quarter of a second to load, and copy and check each part.
Spec = dict[str, Any]
VEGA_LITE_VERSION = "6.4"

_SCHEMA = "https://vega.github.io/schema/vega-lite/v{}.json"
_OBJECT_MEMBER = re.compile(r"__\w+__|constructor|to(Locale)?String|valueOf|(hasOwn|isPrototype|propertyIs)\w+")
_STYLE = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "axis": {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal", "gridColor": "#eceff3"},
    "legend": {
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "labelLimit": 240,
        "symbolOpacity": 1,
    },
    "axisQuantitative": {"tickCount": 7},
    "title": {"anchor": "start", "fontSize": 13, "subtitleColor": "#57606a"},
}


@dataclass(frozen=True)
class Drawing:
    """A chart's Vega-Lite specification, the rows that it plots, and a note on how to read it."""

    picture: Spec
    # What the picture reads: the query's rows, scaled to the axes' units and with labels added.
    rows: list[Row]
    # How to read it, and what was left out.
    note: str


@dataclass(frozen=True)
class ChartKind:
    name: str
    title: str
    # Gives rows for any number of runs at once, or of comparisons; `{chosen}` stands for the condition on them.
    sql: str
    draw: Callable[[list[Row]], Drawing]
    keys: tuple[str, ...] = ("run",)
    # A first query, for rows with a run and a source_id. In `sql`, `{picked}` then stands for these rows and
    # `{sources}` for a condition on them: DuckDB skips the other sources' files only if they are named.
    pick: str | None = None


@dataclass(frozen=True, repr=False)
class Chart:
    """One of the report's charts, with its SQL and data. A notebook displays it when it is a cell's value."""

    name: str
    title: str
    sql: str
    rows: list[Row]
    drawing: Drawing

    @property
    def note(self) -> str:
        """How to read the chart, and what it leaves out."""
        return self.drawing.note

    @property
    def data(self) -> "pl.DataFrame":
        """The result of `sql`."""
        import polars as pl

        return pl.DataFrame(self.rows, infer_schema_length=None)

    @property
    def spec(self) -> dict[str, Any]:
        """The Vega-Lite specification, with its data."""
        rows = [{key: _json_value(value) for key, value in row.items()} for row in self.drawing.rows]
        whole = {"$schema": _SCHEMA.format(VEGA_LITE_VERSION), "config": _STYLE, "data": {"name": "rows"}}
        return deepcopy(whole | self.drawing.picture) | {"datasets": {"rows": rows}}

    @property
    def altair(self) -> Any:
        """The chart as an Altair object, which you can customise."""
        import altair as alt

        return alt.Chart.from_dict(self._titled_spec())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .png or .svg file."""
        import vl_convert

        if (suffix := Path(path).suffix.lower()) not in (".png", ".svg"):
            raise UsageError(f"A chart is saved as .png or .svg, not as {path}.")
        image = self._png() if suffix == ".png" else vl_convert.vegalite_to_svg(self._titled_spec()).encode()
        with drafted(Path(path)) as draft:
            draft.write_bytes(image)

    def __repr__(self) -> str:
        return f"<Chart: {self.title}>"

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, object], dict[str, object]]:
        """JupyterLab and VS Code draw version 5, offline and with tooltips. Other viewers get the image."""
        spec = self._titled_spec() | {"$schema": _SCHEMA.format(5)}
        image = self._png()
        size = {"width": int.from_bytes(image[16:20]) // 2}
        return {"application/vnd.vegalite.v5+json": spec, "image/png": image}, {"image/png": size}

    def _png(self) -> bytes:
        import vl_convert

        return vl_convert.vegalite_to_png(self._titled_spec(), vl_version=VEGA_LITE_VERSION, scale=2)

    def _titled_spec(self) -> dict[str, Any]:
        return self.spec | {"title": {"text": self.title, "subtitle": textwrap.wrap(self.note, 130), "offset": 12}}


def _json_value(value: object) -> object:
    """Seven digits are more than a chart shows, and keep the page small."""
    if isinstance(value, float | Decimal):
        return float(f"{value:.7g}") if math.isfinite(value) else None
    # Vega groups rows in plain objects, and fails on a name that every object has.
    return f"{value} " if isinstance(value, str) and _OBJECT_MEMBER.fullmatch(value) else value
