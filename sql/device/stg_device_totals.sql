-- One row per device and scope, as in stg_device_unions, without the steps, which few queries need.
-- Stored per source.
-- Only with device work.
CREATE VIEW stg_device_totals AS
SELECT * EXCLUDE (marker_id, step) FROM stg_device_unions WHERE scope <> 'step';
