-- Some sources could not be read in full.
SELECT run, NULL AS effect, printf(
    '%,d of its sources could not be read in full, such as %s: %s', count(*), parse_filename(min(path)),
    arg_min(message, path)) AS finding
FROM raw_sources
WHERE status IN ('partial', 'failed')
GROUP BY run;
