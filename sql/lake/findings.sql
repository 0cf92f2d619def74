-- One row a thing worth knowing about a run, as a plain sentence with its figures, largest effect first.
--
-- run      The run's name; for a comparison, its target.
-- kind     divergence, anomaly, wrong_op, straggler, host_bound, exposed_communication, exposed_copies, dominant_op,
--          precision, lost_data, lost_launches, lost_kernels, missing_ranks, unclassified_kernels or unknown_tracks.
-- effect   The part of the run's time that it concerns, from 0 to 1. Wrong numbers count as 1. NULL for a flaw of the
--          capture, which comes last.
-- finding  The sentence.
CREATE VIEW findings AS
WITH gaps AS MATERIALIZED (SELECT * FROM stg_capture_gaps),
waits AS (
    SELECT
        run, sum(share) AS share,
        array_to_string(list(printf('%s (%.0f%% of the wait)', activity, 100 * part) ORDER BY part DESC, activity)
            FILTER (activity IS NOT NULL AND part >= 0.1)[:3], ', ') AS activities,
        max(longest_ns) > sum(wait_ns) / 2 AS is_one_wait,
        sum(after_sync_ns) / sum(wait_ns) AS after_sync, arg_max(sync, (after_sync_ns, sync)) AS sync
    FROM (SELECT *, wait_ns / sum(wait_ns) OVER (PARTITION BY run) AS part FROM host_waits)
    GROUP BY run
),
exposed AS MATERIALIZED (
    SELECT
        run, sum(exposed_comm_ns) / nullif(sum(span_ns), 0) AS comm_share,
        sum(overlap_ns) / nullif(sum(comm_ns), 0) AS hidden_share,
        sum(exposed_copy_ns) / nullif(sum(span_ns), 0) AS copy_share
    FROM stg_device_unions
    WHERE scope = 'steady'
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
    SELECT run, 'host_bound', share, concat_ws(' ',
        if(is_one_wait, 'The host holds the device up once:', 'The host is the bottleneck:'),
        printf('for %.0f%% of the time the device is idle because its next work has not been launched.', 100 * share),
        if(is_one_wait, 'Most of that is a single wait, which may be warm-up.', NULL),
        coalesce('Meanwhile the host is in ' || nullif(activities, '') || '.', 'No named range or long call stands out.'),
        if(after_sync >= 0.2, printf('%.0f%% of the wait follows a sync that emptied the device''s queue, mostly %s.',
            100 * after_sync, sync), NULL),
        if(run IN (SELECT run FROM raw_trace_headers WHERE key = 'with_stack' AND value = '1'),
            'It was recorded with_stack, which itself slows the host.', NULL))
    -- A lost kernel leaves a gap that looks like a wait for the next launch.
    FROM waits ANTI JOIN (FROM gaps WHERE idle_launches >= 0.05 * launches) USING (run) WHERE share >= 0.2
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
    SELECT run, 'dominant_op', total_cycles / sum(total_cycles) OVER (PARTITION BY run) AS share,
        printf('%s takes %.0f%% of the NPU''s work.', op, 100 * share)
    FROM stg_summed_op_times WHERE place = 'device' AND total_cycles > 0 QUALIFY share >= 0.3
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
        orphans, pieces)
    FROM gaps WHERE orphans >= 0.05 * pieces
    UNION ALL
    SELECT run, 'lost_kernels', NULL, printf(
        'The trace lacks kernels: %d of %d launches (%.0f%%) have none, so the device was busier than it shows.',
        idle_launches, launches, 100 * idle_launches / launches)
    FROM gaps WHERE idle_launches >= 0.05 * launches
    UNION ALL
    SELECT gaps.run, 'unclassified_kernels', NULL, printf(
        'No rule recognises the kernels of %.0f%% of its device time, led by %s. They count as compute, and may be '
        || 'communication. Add rules for them with $TRACEMILL_RULES.', 100 * unknown_ns / device_ns, own_name)
    FROM gaps JOIN stg_kernel_names AS names ON names.run = gaps.run AND name = longest_unknown
    WHERE unknown_ns >= 0.1 * device_ns AND device_ns > 0
    UNION ALL
    SELECT run, 'unknown_tracks', NULL, printf(
        '%.0f%% of what looks like device time is on tracks that tracemill does not understand, such as %s. It is '
        || 'left out of every figure.', 100 * busy_ns / (busy_ns + coalesce(device_ns, 0)), track)
    FROM (SELECT run, sum(busy_ns) AS busy_ns, arg_max(track, (busy_ns, track)) AS track FROM unknown_tracks GROUP BY run)
    LEFT JOIN gaps USING (run)
    WHERE busy_ns > 0.01 * coalesce(device_ns, 0)
    UNION ALL
    SELECT run, 'missing_ranks', NULL, printf(
        'It has no trace for %d of its %d ranks (%s%s), so a straggler may be among those.', count(*), max(world_size),
        array_to_string(min(rank, 8), ', '), if(count(*) > 8, ', ...', ''))
    FROM missing_ranks GROUP BY run
)
SELECT * FROM found ORDER BY effect DESC NULLS LAST, kind NOT IN ('divergence', 'anomaly', 'wrong_op'), run, kind, finding;
