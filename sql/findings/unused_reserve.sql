-- The allocator holds much more than was ever in use.
-- @needs: _memory_histories
SELECT
    run, NULL AS effect,
    concat('Much more memory is reserved than used on ', device, ' of rank ' || rank, '.') AS finding,
    printf('The allocator held up to %s, and at most %s was in use while it was recorded.',
        shown_size(peak_reserved_bytes), shown_size(peak_bytes)) AS evidence,
    if(is_expandable, '', 'If shapes vary, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True. ')
        || 'If an earlier phase needed the memory, call torch.cuda.empty_cache() after it.' AS remedy
FROM (
    SELECT
        run, rank, device, max(peak_bytes) AS peak_bytes, max(peak_reserved_bytes) AS peak_reserved_bytes,
        max(peak_reserved_bytes - pooled_bytes) AS own_bytes, bool_or(is_expandable) AS is_expandable
    FROM _memory_histories
    GROUP BY ALL
    -- A trace does not say what an earlier reserve is for, nor how much belongs to graphs, whose tensors count as free.
    HAVING sum(failures) = 0 AND (bool_and(is_snapshot) OR max(reserve_growth_bytes) >= threshold.unused_reserve_bytes()
        AND run NOT IN (SELECT run FROM spans WHERE activity IN ('graph launch', 'begin capture')))
)
WHERE own_bytes >= threshold.unused_reserve_ratio() * peak_bytes
    AND own_bytes - peak_bytes >= threshold.unused_reserve_bytes()
QUALIFY row_number() OVER (PARTITION BY run ORDER BY own_bytes - peak_bytes DESC, rank, device) = 1;
