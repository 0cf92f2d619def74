-- The other ranks wait for one.
SELECT run, least(delay_share, 1) AS effect, printf(
    'Rank %d makes the others wait: it causes %.0f%% of all waiting in collectives, and their collectives wait for '
    || 'it during %.0f%% of the traced time.', rank, 100 * caused_share, 100 * delay_share) AS finding
FROM stragglers
WHERE is_straggler;
