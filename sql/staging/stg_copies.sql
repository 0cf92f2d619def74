-- One row a device copy or fill, with its direction and size in one spelling.
CREATE VIEW stg_copies AS
SELECT
    * EXCLUDE (kind, written_bytes),
    CASE
        WHEN kind = 'fill' THEN 'fill'
        WHEN regexp_matches(name, '\b[HDPAM]to[HDPAM]\b') THEN regexp_extract(name, '\b[HDPAM]to[HDPAM]\b')
        ELSE MAP {'HOST_TO_DEVICE': 'HtoD', 'DEVICE_TO_HOST': 'DtoH', 'DEVICE_TO_DEVICE': 'DtoD', 'HOST_TO_HOST': 'HtoH'}[
            coalesce(args ->> 'direction', replace(name, 'MEMORY_COPY_', ''))
        ]
    END AS kind,
    -- No copy moves a petabyte.
    if(written_bytes BETWEEN 0 AND 1::BIGINT << 50, written_bytes, NULL) AS size_bytes
FROM (
    SELECT *, try_cast(coalesce(args ->> 'bytes', args ->> 'size') AS BIGINT) AS written_bytes
    FROM stg_launched_work
    WHERE kind IN ('copy', 'fill')
);
