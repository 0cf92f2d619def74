"""What `inspect` returns."""

from dataclasses import dataclass

from tracemill.display.units import plural


@dataclass(frozen=True)
class Cause:
    """An explanation of a pair's error. docs/inspect.md lists the kinds."""

    kind: str
    reason: str
    # How much of the error's energy it explains; None where that has no meaning, as for infinities.
    share: float | None = None


@dataclass(frozen=True)
class ErrorBin:
    """The error at the indices from `start` up to `stop` of one axis."""

    start: int
    stop: int
    rms_error: float | None
    rms_reference: float | None
    sqnr_db: float | None
    error_share: float
    nonfinite_mismatches: int


@dataclass(frozen=True)
class AxisErrors:
    """The error by channel, token, row, position or head: in at most 256 `bins`, and at the five `worst` indices."""

    name: str
    # The tensor's axes. An image's height and width count as one.
    dims: tuple[int, ...]
    size: int
    bins: list[ErrorBin]
    worst: list[ErrorBin]

    def describe(self) -> str:
        """Its name, and which axes it is."""
        return f"{self.name} ({'axis' if len(self.dims) == 1 else 'axes'} {', '.join(map(str, self.dims))})"


@dataclass(frozen=True)
class Histograms:
    """How many finite values of each side lie between neighbouring `edges`."""

    edges: list[float]
    reference: list[int]
    target: list[int]


@dataclass(frozen=True)
class Element:
    """One position in `Inspection.shape`, with both values."""

    index: tuple[int, ...]
    reference: float
    target: float


@dataclass(frozen=True, repr=False)
class Inspection:
    """Where one pair's error lies, and its causes. With a shape mismatch there are no `axes` or `worst` elements."""

    reference_run: str
    target_run: str
    op: str
    step: int | None
    rank: int | None
    call: int | None
    # As they were compared: after any slice, shard or padding was cut.
    shape: tuple[int, ...]
    target_shape: tuple[int, ...]
    status: str
    sqnr_db: float | None
    nonfinite_mismatches: int
    causes: list[Cause]
    axes: list[AxisErrors]
    histograms: Histograms
    worst: list[Element]

    def describe(self) -> list[str]:
        """A line on the pair, then one for each cause."""
        places = {"step": self.step, "rank": self.rank, "call": self.call}
        facts = [f"{key} {value}" for key, value in places.items() if value is not None] + [str(list(self.shape))]
        if self.status != "compared":
            facts[-1] += f" in the reference but {list(self.target_shape)} in the target"
        if self.sqnr_db is not None:
            facts.append(f"SQNR {self.sqnr_db:.1f} dB")
        if self.nonfinite_mismatches:
            facts.append(f"NaN or infinity differs at {plural(self.nonfinite_mismatches, 'position')}")
        is_equal = self.status == "compared" and not self.worst
        otherwise = "The values are equal." if is_equal else "No known cause fits this error."
        return [f"{self.op}: {', '.join(facts)}.", *([cause.reason for cause in self.causes] or [otherwise])]

    def __repr__(self) -> str:
        return f"<Inspection of {' '.join(self.describe())}>"
