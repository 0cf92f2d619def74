"""Split `<layer>_<tensor>_<stat>`, all three of which can contain underscores."""

import re
from typing import NamedTuple

_TENSOR = "activation|weight|output|gradient|dgrad|wgrad"
_RECIPE = "fp8_delayed_scaling|fp8_current_scaling|fp8_block_scaling|mxfp8|nvfp4"
_STAT = (
    r"min|max|mean|std|l[12]_norm|cur_amax|dynamic_range|nonfinite_count"
    r"|max_blockwise_dynamic_range_block_size_\d+_dims_\d(?:_max_over_orientations)?"
    rf"|(?:(?:{_RECIPE})_)?(?:underflows%|overflows%|scale_inv_min|scale_inv_max|mse)(?:_columnwise)?"
)
# Users can add tensors and statistics, so one known part is enough. A lazy start finds the longest statistic.
_SPLITS = (
    re.compile(rf"(.+)_({_TENSOR})_({_STAT})"),
    re.compile(rf"(.+)_({_TENSOR})_([^.]+)"),
    re.compile(rf"(.+?)_([^_.]+)_({_STAT})"),
)


class SeriesName(NamedTuple):
    layer: str
    tensor: str | None
    stat: str | None


def split_name(name: str) -> SeriesName:
    """A name with no known part stays whole, as the layer."""
    known, own_stat, own_tensor = (pattern.fullmatch(name) for pattern in _SPLITS)
    # In `mlp_output_proj_input_max`, `output` is part of the layer.
    match = known or own_tensor or own_stat
    return SeriesName(*match.groups()) if match else SeriesName(name, None, None)
