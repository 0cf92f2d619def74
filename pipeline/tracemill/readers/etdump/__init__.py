"""To be filled."""

from tracemill.readers.format import Format, Refusal

FORMATS: tuple[Format | Refusal, ...] = ()
