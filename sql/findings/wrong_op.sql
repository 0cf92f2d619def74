-- An op failed its verification.
SELECT run, 1 AS effect, concat(
    printf('%,d of its verified ops failed. The first is %s', count(*) OVER (PARTITION BY run), op),
    ' in ' || module, if(is_backward, ' (backward)', ''), printf(' at step %d on rank %d: ', step, rank),
    coalesce(note, concat(
        printf('%,d values are out of tolerance', outside_count + nonfinite_mismatches),
        ', by up to ' || shown_number(nullif(max_abs_err, 0), 3),
        printf('; %,d of them are NaN or infinity mismatches', nullif(nonfinite_mismatches, 0)))), '.') AS finding
FROM op_verification
WHERE status = 'failed'
QUALIFY row_number() OVER (PARTITION BY run ORDER BY step, seq, rank) = 1;
