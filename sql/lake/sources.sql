-- One row a source, or file that was passed over. A source is what is read as a unit: a trace file (or one rank of a
-- merged one), or the tensor files of one kind in one folder.
--
-- run              The run's name.
-- source_id        The key by which other views name this source. It stays the same when the source is read again.
-- path             Where the file or folder was, absolute.
-- format           What it was read as; NULL if it was not recognised.
-- rank             The process's rank; NULL if the capture names none.
-- cycle            The place of a trace among those of its rank, in order of time, from 0.
-- status           ok; partial: some was lost; failed; skipped: not a dump, or a repeat of another source.
-- message          Why the status is not ok.
-- size_bytes       The size of its files as they were stored.
-- file_count       How many files it has.
-- profiling_level  For a QNN profile: basic, detailed, linting or optrace.
-- properties       Other facts, as JSON: the host, the world size, the options that it was read with.
CREATE VIEW sources AS
SELECT
    run, source_id, path, format, rank,
    CASE WHEN last_ts_ns IS NOT NULL
        THEN row_number() OVER (PARTITION BY run, rank ORDER BY last_ts_ns NULLS LAST, path) - 1
    END AS cycle,
    status, message, size_bytes, file_count,
    properties ->> 'profiling_level' AS profiling_level,
    properties
FROM (SELECT *, (properties ->> 'last_ts_ns')::BIGINT AS last_ts_ns FROM raw_sources)
ORDER BY run, path;
