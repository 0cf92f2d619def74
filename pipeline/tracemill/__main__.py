"""`python -m tracemill` is the `tracemill` command."""

from tracemill.cli.main import main

main()
