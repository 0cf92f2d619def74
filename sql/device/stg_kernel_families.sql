-- One row per name and kind of device work in a run, with its family. A compute kernel that no rule fits is unknown.
CREATE VIEW stg_kernel_families AS
SELECT run, name, kind, if(kind = 'compute', coalesce(named_family, 'unknown'), kind) AS family
FROM (SELECT run, name, rule_family(own_name, namespace, template) AS named_family FROM stg_kernel_names)
CROSS JOIN (VALUES ('compute'), ('communication'), ('copy'), ('fill')) AS kinds(kind);
