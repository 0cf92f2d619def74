"""The SQL views, one a file. This folder is installed as `tracemill.sql`."""
