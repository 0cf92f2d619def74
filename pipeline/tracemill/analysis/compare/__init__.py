"""Pair the tensors of two runs, and reduce each pair to the sums from which SQL derives its errors."""
