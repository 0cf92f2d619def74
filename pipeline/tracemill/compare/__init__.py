"""Pair the tensors of two runs, and reduce each pair to the sums from which SQL derives its errors."""

DEFAULT_ATOL = 1e-5
DEFAULT_RTOL = 1e-3
