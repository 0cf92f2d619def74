"""Notice times that no real trace has. In the views' 64-bit sums and differences they would overflow."""

from typing import Any

import pyarrow.compute as pc

from tracemill.errors import BadInputError
from tracemill.readers.sink import Sink

_DAY_NS = 86_400 * 10**9
# stg_spans and stg_optrace_ops leave out what lies beyond these three. For an optrace they count cycles.
EARLIEST = -(2**59)
LATEST = 2**62
LONGEST = 30 * _DAY_NS
MAX_TOTAL_YEARS = 5


class TimeCheck:
    """Give `add` every batch, from any thread, and then call `report`."""

    def __init__(self) -> None:
        self._absurd_counts: list[int] = []
        self._totals: list[float] = []

    def add(self, starts: Any, durations: Any) -> None:
        first, last = (bound.as_py() or 0 for bound in pc.min_max(starts).values())
        shortest, longest = (bound.as_py() or 0 for bound in pc.min_max(durations).values())
        if first < EARLIEST or last > LATEST or shortest < 0 or longest > LONGEST:
            is_outside = pc.or_(pc.less(starts, EARLIEST), pc.greater(starts, LATEST))
            is_absurd = pc.or_kleene(is_outside, pc.greater(durations, LONGEST))
            self._absurd_counts.append(is_absurd.true_count)
            durations = durations.filter(pc.and_not(pc.greater(durations, 0), is_absurd))
        # Unlike a sum, a mean does not wrap around.
        self._totals.append((pc.mean(durations).as_py() or 0) * (len(durations) - durations.null_count))

    def report(self, sink: Sink) -> None:
        if sum(self._totals) > MAX_TOTAL_YEARS * 365 * _DAY_NS:
            raise BadInputError(
                f"its durations add up to more than the limit of {MAX_TOTAL_YEARS} years; are they in another unit?"
            )
        if count := sum(self._absurd_counts):
            message = (
                "an event's ts or dur is beyond any real trace's, such as a dur of over 30 days; metrics leave it out"
            )
            sink.warn("absurd_time", message, count)
