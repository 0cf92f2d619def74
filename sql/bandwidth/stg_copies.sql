-- One row per device copy or fill, with its direction and size in a normalised form.
CREATE VIEW stg_copies AS
SELECT
    * EXCLUDE (kind, written_bytes),
    CASE
        WHEN kind = 'fill' THEN 'fill'
        WHEN regexp_matches(name, '\b[HDPAM]to[HDPAM]\b') THEN regexp_extract(name, '\b[HDPAM]to[HDPAM]\b')
        -- Intel's M is pageable host memory. Its S is shared memory, which may lie on either side.
        WHEN regexp_matches(name, '\b[HDM]2[HDM]\b')
            THEN replace(replace(regexp_extract(name, '\b[HDM]2[HDM]\b'), 'M', 'H'), '2', 'to')
        ELSE nullif(regexp_replace(
            regexp_extract(upper(concat_ws(' ', args ->> 'direction', args ->> 'operation', name)),
                '(HOST|DEVICE|PEER)[_ ]?TO[_ ]?(HOST|DEVICE|PEER)'),
            '^(.).*TO[_ ]?(.).*', '\1to\2'), '')
    END AS kind,
    -- No copy moves a petabyte.
    if(written_bytes BETWEEN 0 AND 1::BIGINT << 50, written_bytes, NULL) AS size_bytes
FROM (
    SELECT *, try_cast(coalesce(args ->> 'bytes', args ->> 'size') AS BIGINT) AS written_bytes
    FROM stg_launched_work
    WHERE kind IN ('copy', 'fill')
);
