"""Look inside one pair of tensors: where its error lies, and why."""
