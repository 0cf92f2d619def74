-- One row per pair of tensors, or tensor without a partner, with its sums turned into decibels.
--
-- comparison_id          Identifies the comparison.
-- pair_id                Identifies the pair within it.
-- status                 As in op_precision.
-- matched_by             As in op_precision.
-- note                   Why it was not compared, or a hint about its layout.
-- reference_source_id    Joins to tensors.
-- reference_tensor_id    Joins to tensors.
-- target_source_id       Joins to tensors.
-- target_tensor_id       Joins to tensors.
-- finite_count           How many positions the sums cover.
-- masked_count           As in op_precision.
-- nonfinite_mismatches   As in op_precision.
-- new_nonfinite_count    Positions with NaN or infinity in the target alone.
-- outside_count          Positions with an error above the tolerance.
-- worst_index            The flat index of the largest error.
-- worst_reference        As in op_precision.
-- worst_target           As in op_precision.
-- unit                   A power of two. The next six columns are of values divided by it, which keeps their squares
--                        finite.
-- max_abs_error          The largest absolute error.
-- sum_abs_error          The sum of the absolute errors.
-- sum_squared_error      The error's energy.
-- sum_squared_reference  The reference's energy.
-- sum_squared_target     The target's energy.
-- sum_products           The dot product of the two.
-- sharding               As in op_precision.
-- reference_run          As in op_precision.
-- target_run             As in op_precision.
-- declared_precision     The precision that compare was given, if any.
-- op                     As in op_precision.
-- target_name            As in op_precision.
-- logit_rows             For logits, how many positions the next two columns cover.
-- sum_kl                 The sum of their KL divergences.
-- agreeing_rows          At how many the likeliest class is the same.
-- module                 As in op_precision.
-- op_type                As in tensors.
-- role                   As in tensors, or output if unknown.
-- step                   As in op_precision.
-- rank                   As in op_precision.
-- call                   As in op_precision.
-- has_scale              Whether a dump states that step.
-- reference_peak         Its largest magnitude.
-- target_dtype           The target's dtype.
-- shape                  The shape in which they were compared.
-- step_size              The step of the grid on which one side's values lie, from its scale or their spacing.
-- is_discrete            Whether they hold indices or flags.
-- is_mask_lost           Whether the target has ordinary values where the reference masks with infinity.
-- reference_rms          The root mean square of the reference.
-- op_kind                op without its block's number.
-- is_order_guessed       Whether seq comes from the numbers in the names.
-- seq                    As in op_precision.
-- sqnr_db                As in op_precision.
-- clipped_sqnr_db        The SQNR against the reference as a ReLU would leave it, where the target is never negative.
-- is_clipped             Whether that fits clearly better.
-- judged_db              The SQNR that the verdict uses; NULL where the reference is too small to judge by.
-- format_db              The SQNR that rounding alone would give, going by the dtypes and the significand bits in use.
-- grid_db                The SQNR that rounding to step_size would give.
-- rounding_db            The lower of those two.
-- @stored: comparison
-- @needs: raw_tensor_pairs
CREATE VIEW tensor_pairs AS
WITH joined AS (
    SELECT
        pairs.*, sharding, reference_run, target_run, options ->> 'precision' AS declared_precision,
        concat(coalesce(reference.name, target.name), reference_slice) AS op,
        target.name || coalesce(target_slice, '') AS target_name,
        logits.rows AS logit_rows, sum_kl, agreeing_rows,
        coalesce(reference.module, target.module) AS module,
        coalesce(reference.op_type, target.op_type) AS op_type,
        coalesce(reference.role, target.role, 'output') AS role,
        coalesce(parts.step, reference.step, target.step) AS step,
        coalesce(target.rank, reference.rank) AS rank,
        coalesce(parts.call, reference.call, target.call) AS call,
        reference.seq AS reference_seq, target.seq AS target_seq,
        reference.file AS reference_file, target.file AS target_file,
        coalesce(target.scales, reference.scales) IS NOT NULL AS has_scale,
        greatest(abs(reference.min), abs(reference.max)) AS reference_peak,
        reference.dtype AS reference_dtype, target.dtype AS target_dtype,
        if(len(target.shape) > 1 AND len(reference.shape) = 1, target.shape, coalesce(reference.shape, target.shape))
            AS shape,
        coalesce(list_avg(target.scales), list_avg(reference.scales), grid_step) AS step_size,
        -- Indices and flags: a small change upstream can move them anywhere.
        regexp_matches(reference.dtype, '^(bool|u?int(32|64))$') AND reference.scales IS NULL AS is_discrete,
        -- Where the reference is infinite, the target has neither an overflow nor a mask of its own, as e^-30 is.
        coalesce(nonfinite_mismatches > new_nonfinite_count AND reference.nan_count = 0
            AND target.min > -30 AND target.max < 65000 AND step_size IS NULL, false) AS is_mask_lost,
        sqrt(sum_squared_reference / nullif(finite_count, 0)) * unit AS reference_rms,
        -- The same op in another block. A name's first number is its block's.
        regexp_replace(op, '\d+', '#') AS op_kind
    FROM raw_tensor_pairs AS pairs
    JOIN raw_comparisons USING (comparison_id)
    LEFT JOIN (SELECT comparison_id, pair_id, sharding FROM raw_pair_details WHERE NOT is_baseline)
        USING (comparison_id, pair_id)
    LEFT JOIN raw_pair_parts AS parts USING (comparison_id, pair_id)
    LEFT JOIN raw_pair_logits AS logits USING (comparison_id, pair_id)
    LEFT JOIN raw_tensors AS reference
        ON reference.source_id = reference_source_id AND reference.tensor_id = reference_tensor_id
    LEFT JOIN raw_tensors AS target ON target.source_id = target_source_id AND target.tensor_id = target_tensor_id
),
-- A flattened tree has its keys sorted, which says nothing of execution. Two ops per block can be sorted by chance.
sides AS (
    SELECT
        comparison_id, side, count(seq) AS known,
        coalesce(bool_and(name >= earlier_name), false) AS is_alphabetical,
        is_alphabetical AND bool_and(file = earlier_file) AND (
            bool_or(block < earlier_block) OR count(DISTINCT op_kind) FILTER (block IS NOT NULL) > 2
            OR bool_or(regexp_matches(earlier_name, 'down|head'))
        ) AS is_sorted
    FROM (
        SELECT
            *, try_cast(regexp_extract(name, '\d+') AS BIGINT) AS block,
            lag(block) OVER (PARTITION BY comparison_id, side, step, rank, op_kind ORDER BY seq) AS earlier_block,
            lag(name) OVER in_order AS earlier_name, lag(file) OVER in_order AS earlier_file
        FROM (
            SELECT
                comparison_id, step, rank, op_kind, unnest(['reference', 'target']) AS side,
                unnest([op, target_name]) AS name, unnest([reference_seq, target_seq]) AS seq,
                unnest([reference_file, target_file]) AS file
            FROM joined
            WHERE status = 'compared'
        )
        WINDOW in_order AS (PARTITION BY comparison_id, side, step, rank ORDER BY seq)
    )
    GROUP BY ALL
),
-- The order is the reference's, unless the target knows more of it, or the reference's is that of the names.
orders AS (
    SELECT
        comparison_id,
        arg_max(side, (known, NOT is_alphabetical, side = 'reference')) FILTER (known > 0 AND is_sorted IS NOT TRUE)
            AS ordered_side
    FROM sides
    GROUP BY ALL
),
layouts AS (
    SELECT
        comparison_id,
        -- If the names are sorted, their numbers still give the order when there is one tensor per block, or when they
        -- start the name.
        count(coalesce(reference_seq, target_seq)) > 0
            AND (count(DISTINCT op_kind) FILTER (op_kind <> op) = 1 OR bool_and(starts_with(op_kind, '#')))
            AS is_by_number,
        -- Each stage of a pipeline has ops of its own, and counts from the start again.
        count(DISTINCT rank) > 1 AND count(DISTINCT op) = count(DISTINCT (op, rank))
            AND count(DISTINCT coalesce(reference_seq, target_seq)) < count(DISTINCT op) AS is_pipeline
    FROM joined
    WHERE status = 'compared'
    GROUP BY ALL
)
SELECT
    joined.* EXCLUDE (
        reference_seq, target_seq, reference_file, target_file, reference_dtype, clipped_squared_error,
        clipped_squared_reference, significand_bits, grid_step
    ),
    ordered_side IS NULL AND is_by_number AS is_order_guessed,
    CASE
        WHEN ordered_side IS NOT NULL THEN if(ordered_side = 'target', target_seq, reference_seq)
            + if(is_pipeline, rank * (1 + max(greatest(reference_seq, target_seq)) OVER (PARTITION BY comparison_id)),
                0)
        WHEN is_by_number AND status = 'compared' THEN dense_rank() OVER (PARTITION BY comparison_id, status ORDER BY
            regexp_matches(op, 'embed|patch|input|stem|^wte|^wpe') AND NOT regexp_matches(op, 'unembed|output') DESC,
            try_cast(regexp_extract(op, '\d+') AS BIGINT), regexp_matches(op, 'norm|^ln') DESC, op) - 1
    END AS seq,
    CASE
        WHEN coalesce(finite_count, 0) = 0 THEN NULL
        WHEN sum_squared_error = 0 THEN 'inf'::DOUBLE
        WHEN sum_squared_reference = 0 THEN '-inf'::DOUBLE
        ELSE 10 * (log10(sum_squared_reference) - log10(sum_squared_error))
    END AS sqnr_db,
    CASE
        WHEN coalesce(clipped_squared_reference, 0) = 0 THEN NULL
        WHEN clipped_squared_error = 0 THEN 'inf'::DOUBLE
        ELSE 10 * (log10(clipped_squared_reference) - log10(clipped_squared_error))
    END AS clipped_sqnr_db,
    coalesce(clipped_sqnr_db > greatest(sqnr_db + 3, 10), false) AS is_clipped,
    -- The SQNR that the verdict uses. Noise below atol on an all-zero reference means nothing.
    CASE
        WHEN is_clipped THEN clipped_sqnr_db
        WHEN sum_squared_reference = 0 AND outside_count = 0 THEN NULL
        -- The same holds where terms cancel, as in a key bias's gradient. An underflow would leave the target empty.
        WHEN outside_count = 0 AND sum_squared_error > sum_squared_reference / 2
            AND sum_squared_target > sum_squared_reference / 10
            AND reference_rms < 1e-5 * median(reference_rms) OVER (PARTITION BY comparison_id, role) THEN NULL
        ELSE sqnr_db
    END AS judged_db,
    -- Equal tensors may be coarse by nature, as masks are, so their values are no evidence.
    least(
        reference_format.rounding_db, target_format.rounding_db,
        CASE WHEN sum_squared_error > 0 AND NOT is_discrete THEN 6.02 * significand_bits + 7.4 END
    ) AS format_db,
    CASE WHEN sum_squared_error > 0 AND NOT is_discrete AND sum_squared_reference > 0 AND step_size > 0
        THEN 10 * log10(12 * sum_squared_reference / finite_count) - 20 * log10(step_size / unit)
    END AS grid_db,
    least(format_db, grid_db) AS rounding_db
FROM joined
LEFT JOIN orders USING (comparison_id)
LEFT JOIN layouts USING (comparison_id)
LEFT JOIN _number_formats AS reference_format ON reference_format.precision = reference_dtype
LEFT JOIN _number_formats AS target_format ON target_format.precision = target_dtype;
