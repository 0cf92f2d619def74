"""Which layers to keep in high precision: the plan, its predictions, and the check that measures them."""

import math
from dataclasses import dataclass, fields, replace
from typing import Protocol

from tracemill.analysis.plan_choice import Chooser, Goal, Layer, noise_of
from tracemill.analysis.records import records_of_comparison
from tracemill.capture.output_error import Measurement
from tracemill.display.units import duration, figure, plural, size
from tracemill.errors import TracemillError, UsageError
from tracemill.lake.database import Database
from tracemill.lake.schema.tensors import LAYER_SENSITIVITY

# Each miss aims this much further below the goal, so that a near one does not cost a run per layer.
_MARGIN = 0.98
# The largest misses in docs/mixed-precision.md, rounded up.
_UNCHECKED = "Unchecked: the SQNR may be off by as much as 4 dB{}. A check measures the plan."


class Check(Protocol):
    def measure(self, ops: list[str]) -> Measurement: ...

    def finish(self) -> None:
        """The layers that were measured last are the plan."""


@dataclass(frozen=True)
class KeptLayer:
    """A layer that a plan keeps in high precision. Its predictions include the layers listed before it."""

    # The ONNX node's name, or the module's path.
    op: str
    module: str | None
    op_type: str | None
    noise_share: float | None
    # What keeping it adds to an inference.
    extra_ns: float | None
    # With this layer and those before it kept.
    predicted_sqnr_db: float
    predicted_ns: float | None
    # What keeping it alone adds to the model's size.
    extra_bytes: int | None = None
    predicted_bytes: int | None = None
    predicted_kl: float | None = None


@dataclass(frozen=True)
class Plan:
    """The layers to keep in high precision. If `meets_goal` is false, this is the closest achievable plan."""

    reference: str
    target: str
    # The most sensitive first.
    layers: list[KeptLayer]
    quantised_layers: int
    # Of the target as it is.
    target_sqnr_db: float
    target_ns: float | None
    # False if this is only the nearest that can be had.
    meets_goal: bool
    # Of the target as it is. There is a KL only for logits.
    target_bytes: int | None = None
    target_kl: float | None = None
    # False if quantisation saves no more time than timings vary by.
    saves_time: bool = True
    # What the check found, and how many layers it had to add to those that were predicted to suffice.
    measured: Measurement | None = None
    added_layers: int = 0

    @property
    def ops(self) -> list[str]:
        """The kept layers' names, to pass as ONNX Runtime's `nodes_to_exclude` or to use in a torchao filter."""
        return [layer.op for layer in self.layers]

    @property
    def sqnr_db(self) -> float:
        """The predicted SQNR of the model's output with this plan."""
        return self.layers[-1].predicted_sqnr_db if self.layers else self.target_sqnr_db

    @property
    def time_ns(self) -> float | None:
        """The predicted time per inference with this plan."""
        return self.layers[-1].predicted_ns if self.layers else self.target_ns

    @property
    def size_bytes(self) -> int | None:
        """The predicted size of the whole model with this plan."""
        return self.layers[-1].predicted_bytes if self.layers else self.target_bytes

    @property
    def kl(self) -> float | None:
        """The predicted KL divergence of the logits with this plan, in nats per position."""
        return self.layers[-1].predicted_kl if self.layers else self.target_kl

    def describe(self) -> list[str]:
        """The plan's summary, as the lines that `tracemill plan` prints."""
        lines = [] if self.meets_goal else ["The goal cannot be met. This is the nearest plan."]
        lines.append(
            f"Keep {len(self.layers):,} of {plural(self.quantised_layers, 'quantised layer')} in high precision."
        )
        quality = "no error from them" if self.sqnr_db == math.inf else f"{self.sqnr_db:.1f} dB"
        lines.append(f"Predicted output SQNR: {quality}, up from {self.target_sqnr_db:.1f} dB.")
        if self.kl is not None and self.target_kl is not None:
            lines.append(
                f"Predicted KL: {figure(self.kl, 3)} nats per position, down from {figure(self.target_kl, 3)}."
            )
        if self.size_bytes is None or not self.target_bytes:
            lines.append(
                "No sizes were recorded, so the model may grow by any amount. Measure the sensitivities again."
            )
        else:
            change = self.size_bytes / self.target_bytes - 1
            lines.append(f"Predicted size: {size(self.size_bytes)}, from {size(self.target_bytes)} ({change:+.0%}).")
        if self.time_ns is None or not self.target_ns:
            lines.append("Not every layer was timed, so no time is predicted.")
        else:
            change = self.time_ns / self.target_ns - 1
            doubt = "" if self.saves_time else " Quantisation saves no time beyond the noise here."
            lines.append(
                f"Predicted time: {duration(self.time_ns)}, from {duration(self.target_ns)} ({change:+.0%}).{doubt}"
            )
        if not (found := self.measured):
            return [*lines, _UNCHECKED.format("" if self.kl is None else ", and the KL by a factor of 2")]
        if self.added_layers:
            added = plural(self.added_layers, "layer")
            lines.append(f"The first plan missed the goal when it was run, so the check added {added}.")
        logits = "" if found.kl is None else f"KL {figure(found.kl, 3)}, {found.top1_agreement:.1%} top-1 agreement, "
        return [*lines, f"Measured: {logits}{found.sqnr_db:.1f} dB, {size(found.size_bytes)}."]

    def query(self) -> tuple[str, list[object]]:
        """SQL and parameters that give the layers, for `Lake.sql`, `stream` or `save`."""
        types = {field.name: "VARCHAR" if "str" in str(field.type) else "DOUBLE" for field in fields(KeptLayer)}
        types |= {name: "BIGINT" for name in types if name.endswith("_bytes")}
        columns = ", ".join(f"unnest(?::{sql_type}[]) AS {name}" for name, sql_type in types.items())
        return f"SELECT {columns}", [[getattr(layer, name) for layer in self.layers] for name in types]


def require_sensitivity(database: Database, reference: str, target: str) -> None:
    with database.current():
        for run in (reference, target):
            database.require_run(run)
        if not any(LAYER_SENSITIVITY.name in source.tables for source in database.manifest.sources_of(target)):
            raise TracemillError(
                f"'{target}' has no measured sensitivities, and a dump's errors alone cannot tell which layers to "
                "keep. Record the quantised model with tracemill.capture.measure_sensitivity, or with `tracemill dump` "
                "and the float model as its reference. Then ingest it again."
            )


def plan(database: Database, reference: str, target: str, goal: Goal, check: Check | None) -> Plan:
    layers = records_of_comparison(database, Layer, "_plan_layers", reference, target)
    if not layers:
        raise TracemillError(f"No layer of '{target}' has a measured effect on the model's output.")
    chooser = Chooser(layers, goal)
    chosen, meets_goal = chooser.choose()
    if check is None:
        return _predicted(reference, target, chooser, chosen, meets_goal)
    checked, measured, is_met = _checked(chooser, goal, chosen, check)
    check.finish()
    result = _predicted(reference, target, chooser, checked, meets_goal if is_met is None else is_met)
    return replace(result, measured=measured, added_layers=0 if goal.max_error is None else len(checked) - len(chosen))


def _checked(
    chooser: Chooser, goal: Goal, chosen: list[int], check: Check
) -> tuple[list[int], Measurement, bool | None]:
    """Change the layers until the goal is met, or cannot be. A number of layers and a time are not measured."""
    margin, allowed_bytes = 1.0, goal.max_size or 0
    while True:
        found = check.measure([chooser.layers[number].op for number in chosen])
        if goal.max_size is not None:
            if found.size_bytes <= goal.max_size:
                return chosen, found, True
            allowed_bytes = min(allowed_bytes, chooser.size_bytes(chosen) or 0) - (found.size_bytes - goal.max_size)
            others, _ = chooser.within_size(allowed_bytes)
        elif goal.max_error is not None:
            if (error := noise_of(found.sqnr_db) if goal.max_kl is None else found.kl) is None:
                raise UsageError("`max_kl=` needs logits, and the check found none. Pass it logits=True.")
            if error <= goal.max_error:
                return chosen, found, True
            margin *= _MARGIN
            # The layers that are left are taken to be underrated alike.
            others = chooser.extended(chosen, chooser.error_left(chosen) * margin * goal.max_error / error)
        else:
            return chosen, found, None
        if others == chosen:
            return chosen, found, False
        chosen = others


def _predicted(reference: str, target: str, chooser: Chooser, chosen: list[int], meets_goal: bool) -> Plan:
    def after(count: int) -> tuple[float, int | None, float | None]:
        taken = set(chosen[:count])
        left = [layer for number, layer in enumerate(chooser.layers) if number not in taken]
        kl = math.fsum(layer.kl or 0 for layer in left) if chooser.has_kl else None
        return _decibels(math.fsum(layer.noise for layer in left)), chooser.size_bytes(taken), kl

    whole = chooser.layers[0]
    kept, time_ns = [], whole.model_ns
    for count, layer in enumerate((chooser.layers[number] for number in chosen), 1):
        time_ns = None if time_ns is None or layer.extra_ns is None else time_ns + layer.extra_ns
        sqnr_db, size_bytes, kl = after(count)
        about = layer.op, layer.module, layer.op_type, layer.noise_share
        kept.append(KeptLayer(*about, layer.extra_ns, sqnr_db, time_ns, layer.extra_bytes, size_bytes, kl))
    sqnr_db, size_bytes, kl = after(0)
    count = len(chooser.layers)
    return Plan(reference, target, kept, count, sqnr_db, whole.model_ns, meets_goal, size_bytes, kl, whole.saves_time)


def _decibels(noise: float) -> float:
    return -10 * math.log10(noise) if noise else math.inf
