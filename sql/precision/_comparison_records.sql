-- One row per comparison, with what its dumps record of how they were computed.
CREATE VIEW _comparison_records AS
WITH records AS (
    SELECT
        run,
        bool_and(format = 'captured_layers' OR (properties ->> '$.graph') IS NOT NULL) AS is_traced,
        bool_and(format = 'captured_layers' OR coalesce((properties ->> '$.graph.ran_as_written') = 'true', false))
            AS is_complete,
        run IN (SELECT run FROM _quantised_tensors) AS names_quantisers,
        bool_or(has_inputs) AS has_inputs
    FROM raw_sources
    JOIN (SELECT run, source_id, count(inputs) > 0 AS has_inputs FROM raw_tensors GROUP BY ALL) USING (run, source_id)
    GROUP BY run
)
SELECT
    comparison_id,
    -- Every dtype and quantiser of both runs is on record, so a lower precision cannot hide.
    reference.is_complete AND target.is_complete AS is_complete,
    reference.names_quantisers OR target.names_quantisers AS names_quantisers,
    -- Whose data flow is followed, and whether it lists every input.
    coalesce(
        (options ->> 'whole_side') = 'reference',
        (target.has_inputs, target.names_quantisers) >= (reference.has_inputs, reference.names_quantisers)
    ) AS follows_target,
    if(follows_target, target.is_traced, reference.is_traced) AS is_traced
FROM raw_comparisons
JOIN records AS reference ON reference.run = reference_run
JOIN records AS target ON target.run = target_run;
