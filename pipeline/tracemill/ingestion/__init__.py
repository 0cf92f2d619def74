"""Find the dumps under some paths, decide which need reading, read them in parallel, and commit."""
