-- Communication runs with no compute beside it.
SELECT run, comm_share AS effect, printf(
    'Communication is exposed: it runs with no compute beside it for %.0f%% of the time, and %.0f%% of it is '
    || 'overlapped.', 100 * comm_share, 100 * hidden_share) AS finding
FROM stg_exposed_shares
WHERE comm_share >= 0.1;
