-- Copies run with no kernel beside them.
SELECT run, copy_share AS effect,
    printf('Copies run with no kernel beside them for %.0f%% of the time.', 100 * copy_share) AS finding
FROM stg_exposed_shares
WHERE copy_share >= 0.1;
