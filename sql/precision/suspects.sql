-- One row per op that may be where a fault enters, the likeliest first, and at most ten per comparison. Clear faults
-- come in execution order. Healthy runs can have rows too, with is_fault false: the ops that came closest to the
-- threshold.
--
-- reference_run  The run that is assumed to be correct.
-- target_run     The run under test.
-- place          Its position among the suspects, from 1.
-- op             The tensor, as in op_precision.
-- module         Its PyTorch module path, where one is known.
-- step           Its step.
-- rank           The rank on which it is worst; NULL if only the sum of the ranks' partial results is wrong.
-- seq            Its position in the execution order.
-- is_fault       Whether its score is above the threshold, and its error reaches later tensors.
-- kind           nonfinite (a new NaN or infinity, or a lost mask) or error.
-- sqnr_db        Its SQNR.
-- limit_db       The SQNR below which an error with this pattern counts as a fault at this op.
-- score_db       How far its error stands out. A score above 20 is a fault, or above 6 when there is a baseline.
-- confidence     high, medium or low. It is medium if the score is near the threshold, or fewer than three tensors came
--                before this one. It is low if no tensor came before, the order is unknown or guessed, it is not a
--                fault, or a lower precision than the dump shows would look the same.
-- reason         An explanation in words, with the figures.
-- @stored: comparison
CREATE VIEW suspects AS
WITH once AS (
    SELECT *, if(sharding = 'summed' AND NOT is_nonfinite, NULL, rank) AS own_rank
    FROM _suspects
    QUALIFY row_number() OVER (PARTITION BY comparison_id, op ORDER BY suspect_rank) = 1
)
SELECT
    reference_run, target_run,
    row_number() OVER (PARTITION BY comparison_id ORDER BY suspect_rank) AS place,
    op, module, step, own_rank AS rank, seq, is_fault,
    if(is_nonfinite, 'nonfinite', 'error') AS kind,
    sqnr_db,
    if(is_discrete OR NOT isfinite(judged_db + score_db), if(is_discrete, NULL, expected_db - threshold.fault_db()),
        judged_db + score_db - threshold_db) AS limit_db,
    score_db,
    CASE
        WHEN seq IS NULL OR is_order_guessed OR NOT is_fault OR could_be_precision THEN 'low'
        WHEN is_nonfinite OR (has_baseline AND is_clear) THEN 'high'
        WHEN history_db IS NULL THEN 'low'
        WHEN once.place <= 3 OR NOT is_clear THEN 'medium'
        ELSE 'high'
    END AS confidence,
    concat_ws(' ',
        concat(
            '''', op, '''', ' at step ' || step,
            CASE
                WHEN sharding = 'summed' AND NOT is_nonfinite THEN ', summed over the ranks,'
                WHEN faulty_ranks > 1 THEN printf(' on %,d ranks, worst on rank %d,', faulty_ranks, rank)
                ELSE ' on rank ' || rank
            END,
            CASE
                WHEN new_nonfinite_count > 0 THEN printf(
                    ' has %,d NaN or infinite value%s that the reference does not have',
                    new_nonfinite_count, if(new_nonfinite_count = 1, '', 's'))
                WHEN is_mask_lost THEN printf(
                    ' has ordinary values in %,d of the positions that the reference masks with infinity',
                    nonfinite_mismatches)
                WHEN is_discrete THEN printf(
                    ' has different indices or flags (up to %s apart), which nothing before it explains',
                    shown_number(round(max_abs_error), 3))
                WHEN judged_db = '-inf'::DOUBLE
                    THEN printf(' reaches %s where the reference is all zero', shown_number(max_abs_error * unit, 3))
                ELSE printf(' has an SQNR of %.1f dB (an error of %s%%)', judged_db,
                    shown_number(100 * pow(10, -judged_db / 20), 3))
            END,
            CASE
                WHEN is_nonfinite OR is_discrete THEN ''
                WHEN has_baseline THEN printf(', and its error is %.1f dB above the baseline''s', excess_db)
                WHEN history_db IS NULL THEN printf(', where about %.0f dB was expected', expected_db)
                WHEN history_db = 'inf'::DOUBLE THEN ', while the tensors just before it are exact'
                ELSE printf(', while the tensors just before it have %.1f dB or more', history_db)
            END,
            '.'
        ),
        CASE
            WHEN is_nonfinite OR is_discrete THEN NULL
            WHEN sum_squared_target = 0 THEN 'It is all zero.'
            WHEN judged_db > grid_db - threshold.rounding_room_db() THEN concat(
                printf('It is rounded to steps of %s, where its root mean square is %s', shown_number(step_size, 3),
                    shown_number(reference_rms, 3)),
                CASE WHEN reference_peak > threshold.outlier_ratio() * reference_rms
                    THEN printf(': an outlier of %s sets the scale', shown_number(reference_peak, 3)) END, '.'
            )
            WHEN pattern >= threshold.pattern_share() AND cause = 'channel'
                THEN printf('Channel %d is the reference times %s.', channel, shown_gain(channel_gain))
            WHEN is_scale_error
                THEN printf('It is the reference times %s.', shown_gain(sum_products / sum_squared_reference))
            WHEN pattern >= threshold.pattern_share() AND cause = 'clip' THEN 'Its largest values are clipped.'
            WHEN offset_share >= threshold.pure_share() THEN 'Each channel is off by a constant, as with a wrong bias.'
            WHEN pattern >= threshold.pattern_share()
                THEN printf('%.0f%% of the error depends on the reference value, as with another function or scale.',
                    100 * pattern)
        END,
        if(is_harmless, 'The tensors after it are not affected.', NULL),
        if(role = 'input', 'This is an input, so the fault lies just before its module.', NULL),
        'Note: ' || note || '.',
        CASE WHEN could_be_precision THEN printf(
            'Quantised weights, or computing in a lower precision than the dump shows, would look the same. '
            || 'If so, give that precision with --precision (such as %s) to look for a fault beyond it.',
            CASE WHEN judged_db > 55 THEN 'tf32' WHEN judged_db > 33 THEN 'int8' ELSE 'int4' END)
            WHEN is_like_precision AND least(quantised_db, precision_db) > threshold.float32_db()
                THEN 'No quantiser was recorded here. If there is one, give its precision with --precision.'
        END
    ) AS reason
FROM once
QUALIFY row_number() OVER (PARTITION BY comparison_id ORDER BY suspect_rank) <= 10
ORDER BY reference_run, target_run, place;
