-- One row a thing worth knowing about a run, as a plain sentence with its figures, largest effect first.
--
-- run      The run's name; for a comparison, its target.
-- kind     divergence, anomaly, wrong_op, straggler, host_bound, exposed_communication, exposed_copies, dominant_op,
--          precision, lost_data, lost_launches or missing_ranks.
-- effect   The part of the run's time that it concerns, from 0 to 1. Wrong numbers count as 1. NULL for a flaw of the
--          capture, which comes last.
-- finding  The sentence.
CREATE VIEW findings AS
WITH gaps AS MATERIALIZED (
    SELECT
        run, sum(span_ns) AS span_ns, sum(idle_ns) AS idle_ns, sum(host_ns) AS host_ns,
        sum(pieces) AS pieces, sum(orphans) AS orphans
    FROM (
        SELECT
            run, max(end_ns) - min(start_ns) AS span_ns, sum(gap_ns) AS idle_ns,
            sum(if(cause = 'host', gap_ns, 0)) AS host_ns, count(*) AS pieces, count(*) - count(launch_ns) AS orphans
        FROM stg_idle_gaps
        WHERE scope = 'device'
        GROUP BY run, source_id, device
    )
    GROUP BY run
),
exposed AS MATERIALIZED (
    SELECT
        run, sum(exposed_comm_ns) / nullif(sum(span_ns), 0) AS comm_share,
        sum(overlap_ns) / nullif(sum(comm_ns), 0) AS hidden_share,
        sum(exposed_copy_ns) / nullif(sum(span_ns), 0) AS copy_share
    FROM device_time
    GROUP BY run
),
found AS (
    SELECT target_run AS run, 'divergence' AS kind, 1.0::DOUBLE AS effect,
        printf('It diverges from %s: %s', reference_run, reason) AS finding
    FROM first_divergence
    UNION ALL
    SELECT run, 'anomaly', 1, reason FROM first_anomaly
    UNION ALL
    SELECT run, 'wrong_op', 1, concat(
        printf('%d of its verified ops failed. The first is %s', count(*) OVER (PARTITION BY run), op),
        ' in ' || module, if(is_backward, ' (backward)', ''), printf(' at step %d on rank %d: ', step, rank),
        coalesce(note, concat(
            printf('%d values are out of tolerance', outside_count + nonfinite_mismatches),
            printf(', by up to %.3g', nullif(max_abs_err, 0)),
            printf('; %d of them are NaN or infinite on one side', nullif(nonfinite_mismatches, 0)))), '.')
    FROM op_verification WHERE status = 'failed'
    QUALIFY row_number() OVER (PARTITION BY run ORDER BY step, seq, rank) = 1
    UNION ALL
    SELECT run, 'straggler', least(delay_share, 1), printf(
        'Rank %d makes the others wait: it causes %.0f%% of all waiting in collectives, and their collectives wait for '
        || 'it during %.0f%% of the traced time.', rank, 100 * caused_share, 100 * delay_share)
    FROM stragglers WHERE is_straggler
    UNION ALL
    SELECT run, 'host_bound', host_ns / span_ns, printf(
        'The host is the bottleneck: for %.0f%% of the time the device is idle because its next work has not been '
        || 'launched (%.0f%% idle in all).', 100 * host_ns / span_ns, 100 * idle_ns / span_ns)
    FROM gaps WHERE host_ns >= 0.2 * span_ns AND span_ns > 0
    UNION ALL
    SELECT run, 'exposed_communication', comm_share, printf(
        'Communication is exposed: it runs with no compute beside it for %.0f%% of the time, and %.0f%% of it is '
        || 'overlapped.', 100 * comm_share, 100 * hidden_share)
    FROM exposed WHERE comm_share >= 0.1
    UNION ALL
    SELECT run, 'exposed_copies', copy_share,
        printf('Copies run with no kernel beside them for %.0f%% of the time.', 100 * copy_share)
    FROM exposed WHERE copy_share >= 0.1
    UNION ALL
    SELECT run, 'dominant_op', share, printf('%s takes %.0f%% of the NPU''s work.', op, 100 * share)
    FROM op_times WHERE place = 'device' AND total_cycles > 0 AND share >= 0.3
    UNION ALL
    SELECT DISTINCT run, 'precision', NULL, 'Its precision settings clash: ' || problem
    FROM run_precision WHERE problem IS NOT NULL
    UNION ALL
    SELECT run, 'lost_data', NULL, printf(
        '%d of its sources could not be read in full, such as %s: %s', count(*), parse_filename(min(path)),
        arg_min(message, path))
    FROM raw_sources WHERE status IN ('partial', 'failed') GROUP BY run
    UNION ALL
    SELECT run, 'lost_launches', NULL, printf(
        'The trace lost launches: %d of %d kernels and copies have none, so they belong to no step or operator.',
        orphans::BIGINT, pieces::BIGINT)
    FROM gaps WHERE orphans >= 0.05 * pieces
    UNION ALL
    SELECT run, 'missing_ranks', NULL, printf(
        'It has no trace for %d of its %d ranks (%s%s), so a straggler may be among those.', count(*), max(world_size),
        array_to_string(min(rank, 8), ', '), if(count(*) > 8, ', ...', ''))
    FROM missing_ranks GROUP BY run
)
SELECT * FROM found ORDER BY effect DESC NULLS LAST, kind NOT IN ('divergence', 'anomaly', 'wrong_op'), run, kind, finding;
