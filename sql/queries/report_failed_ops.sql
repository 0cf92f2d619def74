-- The first ops of each run that failed verification.
SELECT run, step, rank, op, module, is_backward, sqnr_db, max_abs_err, outside_count,
    nonfinite_mismatches
FROM op_verification WHERE run IN $1 AND status = 'failed'
QUALIFY row_number() OVER (PARTITION BY run ORDER BY step, seq, rank) <= least($2, 10) ORDER BY step, seq, rank;
