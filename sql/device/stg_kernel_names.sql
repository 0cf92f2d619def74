-- One row per name of device work, split into the parts that rules may look at. A function's arguments are not among
-- them, since their types say nothing of what it does.
CREATE VIEW stg_kernel_names AS
WITH names AS (SELECT DISTINCT run, name FROM stg_spans WHERE role = 'device'),
-- A mangled name is _Z or _ZN, then length-prefixed identifiers. Each round moves one identifier to the left of the
-- bar.
unmangled AS (
    SELECT
        run, name,
        CASE WHEN regexp_matches(name, '^_ZN?L?\d') THEN list_reduce(
            list_resize([regexp_replace(name, '^_ZN?', '|')], if(name[3] = 'N', 9, 2), ''),
            lambda text, _: coalesce(regexp_replace(text, '\|L?\d+.*', '::')
                || regexp_extract(text, '\|L?\d+(.*)', 1)[:try_cast(regexp_extract(text, '\|L?(\d+)', 1) AS SMALLINT)] || '|'
                || regexp_extract(text, '\|L?\d+(.*)', 1)[try_cast(regexp_extract(text, '\|L?(\d+)', 1) AS SMALLINT) + 1:],
                text)
        ) END AS mangled
    FROM names
),
plain AS (
    SELECT
        run, name,
        coalesce(
            replace(replace(mangled, '::_GLOBAL__N_1', '')[3:], '|', '<') || '>',
            regexp_replace(name, '^(void |[\w:]*enable_if<.*?>::type )|(\(anonymous namespace\)|<unnamed>)::', '', 'g')
        ) AS text
    FROM unmangled
)
SELECT run, name, unnest(regexp_extract(
    text, '^(?:([^<(]*)::)?([^<(]*?)(?:\.kd| ?\[clone [^<(]*)? *(?:<(.*?)>(?:\(|$|::|\.| \[)|[<(]|$)',
    ['namespace', 'own_name', 'template']
))
FROM plain;
