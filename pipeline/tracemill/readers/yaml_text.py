"""Parse YAML of bounded depth."""

from typing import Any

import yaml

from tracemill.errors import BadInputError

# The C loader would overflow its stack.
MAX_DEPTH = 32


def load_yaml(text: bytes, loader: Any) -> Any:
    depth = 0
    for event in yaml.parse(text, loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise BadInputError(f"it nests deeper than the limit of {MAX_DEPTH}")
    return yaml.load(text, loader)
