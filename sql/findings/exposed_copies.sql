-- Copies are not overlapped by any kernel.
-- Only with device work.
SELECT run, copy_share AS effect,
    printf('Copies are exposed: for %.0f%% of the time they run with no kernel to hide them.', 100 * copy_share)
        AS finding
FROM stg_exposed_shares
WHERE copy_share >= 0.1;
