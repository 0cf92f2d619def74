"""What the charts share: sizes, colours, units, and the pieces of a Vega-Lite specification."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tracemill.display.units import DURATIONS, SIZES, shortened, shortened_apart
from tracemill.lake.database import Row
from tracemill.report.chart import Spec

WIDTH, HEIGHT = 680, 240
BLUE, ORANGE, GREEN, RED, GREY = "#3572b0", "#e69f00", "#009e73", "#cf2e2e", "#b4bcc6"
PURPLE, SKY = "#c5a3dc", "#7cc4ee"
# A family of kernels keeps its colour in every chart.
FAMILY_COLOURS = {
    "gemm": BLUE,
    "attention": "#8c564b",
    "convolution": "#7b4fa3",
    "normalisation": SKY,
    "softmax": "#e377c2",
    "elementwise": "#9ccb6b",
    "reduction": "#d55e00",
    "pooling": "#17becf",
    "indexing": "#e6d84a",
    "optimizer": PURPLE,
    "communication": ORANGE,
    "copy": GREEN,
    "fill": "#8fd9c4",
    "other": "#6e7781",
    "unknown": GREY,
}
PATH_COLOURS = {
    "compute": BLUE,
    "communication": ORANGE,
    "copy": GREEN,
    "launch": SKY,
    "host": PURPLE,
    "gap": GREY,
    "unknown": "#6e7781",
}
FOUR_DIGITS = ",.4~r"
WHOLE_NUMBERS = {"format": "d", "tickMinStep": 1}

_BAR_HEIGHT = 19


@dataclass(frozen=True)
class Unit:
    name: str

    def title(self, what: str) -> str:
        return f"{what} ({self.name})"

    def tooltip(self, column: str, what: str) -> Spec:
        return number(column, self.title(what))


def rescaled(rows: Sequence[Row], *columns: str) -> tuple[list[Row], Unit]:
    """Copies of the rows with these columns, of ns, bytes or cycles, in the unit that suits the largest value."""
    units = {"ns": DURATIONS, "bytes": SIZES, "cycles": ((1.0, "cycles"),)}[columns[0].rpartition("_")[2]]
    largest = max((abs(row[column] or 0) for row in rows for column in columns), default=0)
    factor, name = next((unit for unit in units if largest >= unit[0]), units[-1])
    scaled = [row | {c: float(row[c]) / factor for c in columns if row[c] is not None} for row in rows]
    return scaled, Unit(name)


def labelled(rows: Sequence[Row], column: str) -> list[Row]:
    """Copies of the rows with a short `label` for a name. No two are equal, or their bars would be stacked."""
    labels = shortened_apart((row[column] or "(no name)" for row in rows), 48)
    seen: Counter[str] = Counter()
    result = []
    for row in rows:
        seen[label := labels[row[column] or "(no name)"]] += 1
        numbered = label if seen[label] == 1 else f"{label} ({seen[label]})"
        result.append(row | {"label": numbered, column: shortened(row[column] or "", 400)})
    return result


def quantity(column: str, **settings: object) -> Spec:
    return {"field": column, "type": "quantitative", **settings}


def category(column: str, **settings: object) -> Spec:
    return {"field": column, "type": "nominal", **settings}


def mark(kind: str, encoding: Spec, where: str | None = None, **style: object) -> Spec:
    """One layer. `where` is a Vega expression that chooses its rows."""
    return {"mark": {"type": kind, **style}, "encoding": encoding} | (
        {"transform": [{"filter": where}]} if where else {}
    )


def canvas(*layers: Spec, height: int = HEIGHT, width: int = WIDTH) -> Spec:
    return (layers[0] if len(layers) == 1 else {"layer": list(layers)}) | {"width": width, "height": height}


def bars(count: int, *layers: Spec) -> Spec:
    """A canvas for horizontal bars, one for each `label`, in the rows' order."""
    axis = {"labelLimit": 300, "ticks": False, "domain": False, "labelPadding": 6, "minExtent": 120}
    labels = {"y": category("label", sort=None, title=None, axis=axis)}
    placed = (layer | {"encoding": layer["encoding"] | labels} for layer in layers)
    return canvas(*placed, height=_BAR_HEIGHT * count + 6, width=WIDTH - 160)


def colours(column: str, palette: dict[str, str]) -> Spec:
    return category(column, scale={"domain": list(palette), "range": list(palette.values())}, title=None)


def text(column: str, title: str | None = None) -> Spec:
    return category(column, title=title or column.replace("_", " "))


def number(column: str, title: str, pattern: str = FOUR_DIGITS) -> Spec:
    return quantity(column, title=title, format=pattern)


def known(rows: Sequence[Row], *tooltips: Spec) -> list[Spec]:
    """The tooltips whose columns have a value in some row."""
    return [tip for tip in tooltips if any(row[tip["field"]] is not None for row in rows)]


def part_shown(rows: Sequence[Row], which: str, noun: str) -> str:
    """A sentence, if the query's `total` says that it left rows out."""
    return f" These are {which} {len(rows):,} of {rows[0]['total']:,} {noun}." if rows[0]["total"] > len(rows) else ""
