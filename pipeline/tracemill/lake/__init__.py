"""The lake on disk: table schemas, the manifest, atomic commits and the SQL that opens it."""
