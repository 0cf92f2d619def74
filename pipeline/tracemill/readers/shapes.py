"""The limit on a tensor's dimensions. It is apart from NumPy, which recognising a format must not import."""

from collections.abc import Sized

from tracemill.errors import BadInputError

# That of NumPy 1.
MAX_DIMENSIONS = 32


def check_dimensions(shape: Sized) -> None:
    if len(shape) > MAX_DIMENSIONS:
        raise BadInputError(f"its shape has more than the limit of {MAX_DIMENSIONS} dimensions")
