-- One row per recorded stack. Its site is the innermost line of the user's own code, else of a library but PyTorch.
-- @inline
CREATE VIEW stg_flight_sites AS
SELECT
    source_id, stack_id,
    arg_min(parse_filename(path) || ':' || line, (regexp_matches(path, '(site|dist)-packages'), depth)) FILTER (
        regexp_matches(path, '\.py$|^<(string|stdin|ipython)')
        AND NOT regexp_matches(path, '(^|/)torch/|(^|/)lib/python[\d.]*/(\w+/)?\w+\.py$')
    ) AS site,
    list(concat(path, ':', line, ' ', name) ORDER BY depth) AS stack
FROM raw_flight_frames
GROUP BY ALL;
