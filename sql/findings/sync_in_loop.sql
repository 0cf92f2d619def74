-- The host waits for the device, which then runs dry until the host has launched more.
SELECT
    run, sync_share AS effect,
    concat(
        'The host stops to wait for the device', ', mostly in ' || sync, ', and the device then sits idle until more work is ',
        printf('launched. A step''s critical path has %.3g such %s.', syncs, if(syncs = 1, 'sync', 'syncs'))) AS finding,
    sync_share AS saving_share, sync_share * step_ns AS saving_ns,
    'Keep values on the device: call .item(), .cpu() or synchronize() only every so many steps, and copy with '
    || 'non_blocking=True.' AS remedy
FROM stg_path_savings
LEFT JOIN (SELECT run, arg_max(sync, (after_sync_ns, sync)) AS sync FROM host_waits GROUP BY run) USING (run)
-- One sync at the end of a trace without steps is the recording's own.
WHERE sync_share >= 0.1 AND (syncs > 1 OR run IN (SELECT run FROM stg_step_markers));
