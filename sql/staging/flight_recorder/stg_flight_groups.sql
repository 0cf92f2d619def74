-- One row per series of files and group that they list. Gloo lists one group, without a name.
-- @inline
CREATE VIEW stg_flight_groups AS
SELECT DISTINCT run, series, coalesce(nullif(group_name, ''), '0') AS group_name, ranks
FROM raw_flight_groups
WHERE len(ranks) > 0;
