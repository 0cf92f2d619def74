"""The chart of one pair of tensors: its error along each axis, and both histograms."""

from dataclasses import asdict

from tracemill.analysis.inspection.result import AxisErrors, Inspection
from tracemill.display.units import figure, shortened
from tracemill.lake.database import Row
from tracemill.report.chart import Chart, Drawing, Spec
from tracemill.report.drawing import BLUE, GREY, ORANGE, RED, canvas, colours, mark, number, quantity

_HEIGHT = 130
_SIDES = {"reference": BLUE, "target": ORANGE}
_SERIES = _SIDES | {"error": RED, "NaN or infinity": GREY}


def inspection_chart(found: Inspection) -> Chart | None:
    rows: list[Row] = [{"panel": axis.name} | asdict(each) for axis in found.axes for each in axis.bins]
    counts = found.histograms
    rows += [
        {"panel": "values", "low": low, "high": high, "reference": reference, "target": target}
        for low, high, reference, target in zip(
            counts.edges, counts.edges[1:], counts.reference, counts.target, strict=False
        )
    ]
    if not rows:
        return None
    panels = [_along(axis) for axis in found.axes] + [_histograms(max(counts.reference + counts.target, default=1))]
    pair, *causes = found.describe()
    note = " ".join([*causes, shortened(found.op, 200) + pair.removeprefix(found.op)])
    for worst in found.worst[:1]:
        note += f" The worst element, {list(worst.index)}, is {figure(worst.target)} for {figure(worst.reference)}."
    return Chart("inspect", "Inside the tensor", "", rows, Drawing({"vconcat": panels}, rows, note))


def _along(axis: AxisErrors) -> Spec:
    """On a logarithmic scale, the gap between the two series is the SQNR."""
    width, own = axis.bins[0].stop, f"datum.panel == '{axis.name}'"
    title = axis.describe() + (f", in bins of {width:,}" if width > 1 else "")
    scale = {"domain": [-0.5, axis.size - 0.5], "nice": False}
    x = quantity("start", title=title, scale=scale, axis={"format": "d", "tickMinStep": 1, "grid": False})
    tooltip = [
        number("start", axis.name, "d"),
        number("rms_reference", "RMS of the reference", ".4~g"),
        number("rms_error", "RMS error", ".4~g"),
        number("sqnr_db", "SQNR (dB)", ".1f"),
        number("error_share", "share of the error", ".1%"),
    ]
    layers = [
        _layer(
            series,
            "circle",
            {
                "x": x,
                "y": quantity(column, title="RMS", scale={"type": "log"}, axis={"format": "~g", "tickCount": 4}),
                "tooltip": tooltip,
            },
            f"{own} && datum.{column} > 0",
            size=18 if len(axis.bins) > 64 else 45,
            opacity=0.9,
        )
        for series, column in (("reference", "rms_reference"), ("error", "rms_error"))
    ]
    if any(each.nonfinite_mismatches for each in axis.bins):
        tip = [tooltip[0], number("nonfinite_mismatches", "NaN or infinity", "d")]
        encoding = {"x": x, "tooltip": tip}
        layers.insert(
            0, _layer("NaN or infinity", "rule", encoding, f"{own} && datum.nonfinite_mismatches > 0", strokeWidth=3)
        )
    return canvas(*layers, height=_HEIGHT)


def _histograms(most: int) -> Spec:
    tooltip = [number("low", "from", ".4~g"), number("high", "to", ".4~g"), *(number(s, s, ",d") for s in _SIDES)]
    # From under 1, so that a single value has a bar.
    scale = {"type": "log", "domain": [0.5, max(10, most)], "nice": False}
    ticks = {"values": [10**power for power in range(len(str(most)))], "format": "~s"}
    layers = [
        _layer(
            side,
            "rect",
            {
                "x": quantity(
                    "low",
                    title="value",
                    scale={"zero": False},
                    axis={"labelExpr": "format(datum.value, '.6~g')", "grid": False},
                ),
                "x2": {"field": "high"},
                "y": quantity(side, title="count", scale=scale, axis=ticks),
                "y2": {"datum": 0.5},
                "tooltip": tooltip,
            },
            f"datum.panel == 'values' && datum.{side} > 0",
            opacity=0.55,
        )
        for side in _SIDES
    ]
    return canvas(*layers, height=_HEIGHT)


def _layer(series: str, kind: str, encoding: Spec, where: str, **style: object) -> Spec:
    layer = mark(kind, encoding | {"color": colours("series", _SERIES)}, where, **style)
    layer["transform"].append({"calculate": repr(series), "as": "series"})
    return layer
