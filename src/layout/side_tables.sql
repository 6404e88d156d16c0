-- The six private tables beside each dimension. C writes them by column position.

CREATE FUNCTION scd_internal.protect_side_table() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_protect_side_table';
COMMENT ON FUNCTION scd_internal.protect_side_table IS 'lets only the owner write to a table';

CREATE FUNCTION scd_internal.side_tables(d scd_internal.dimensions) RETURNS regclass[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY[d.marks_table, d.state_table, d.log_table, d.changes_table, d.rejects_table, d.members_table];
COMMENT ON FUNCTION scd_internal.side_tables IS 'the side tables of a dimension, with NULL for one that was dropped';

CREATE FUNCTION scd_internal.claimants(VARIADIC tables regclass[]) RETURNS regclass[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT dimension FROM scd_internal.dimensions d WHERE scd_internal.side_tables(d) && tables
                 UNION ALL
                 SELECT dimension FROM scd_internal.unregistered
                 WHERE ARRAY[marks_table, state_table, log_table, changes_table, rejects_table, members_table] && tables);
END
$$;
COMMENT ON FUNCTION scd_internal.claimants IS 'the present and former dimensions that name any of these tables as a side table';

-- An owner can edit their catalog row, and must not steer a superuser's DDL at another table.
CREATE FUNCTION scd_internal.verified_side_tables(d scd_internal.dimensions) RETURNS regclass[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT side FROM unnest(scd_internal.side_tables(d)) side
        WHERE scd_internal.is_private(side) AND scd_internal.claimants(side) <@ ARRAY[d.dimension])
$$;
COMMENT ON FUNCTION scd_internal.verified_side_tables IS 'those tables named in a catalog row that are side tables, and of no other dimension';

CREATE FUNCTION scd_internal.side_table_kinds(d scd_internal.dimensions)
RETURNS TABLE (kind text, relation regclass, columns text[], required text[], primary_key text[], purpose text)
LANGUAGE sql STABLE ROWS 6 SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    SELECT kind, relation, columns || rest, required, key || by_time, purpose
    FROM (SELECT array_agg(format('key_%s %s', n, definition) ORDER BY n), array_agg('key_' || n ORDER BY n)
          FROM unnest(d.business_key) WITH ORDINALITY key(name, n) JOIN scd_internal.columns(d.dimension) USING (name)) keyed(columns, key),
         (VALUES ('marks', d.marks_table, '{at timestamp with time zone, tiebreak bigint, detail bytea}'::text[], '{}'::text[], '{at}'::text[],
                  'times at which a key was observed, other than the ends of its versions'),
                 ('members', d.members_table, '{reserved boolean}', '{reserved}', '{}', 'the keys of reserved and inferred members')
         ) store(kind, relation, rest, required, by_time, purpose)
    UNION ALL VALUES
        ('state', d.state_table,
         ARRAY['name text COLLATE "C"', 'at timestamp with time zone', 'value bigint', 'packed bytea', 'scope jsonb'],
         '{}'::text[], '{name,scope,at}'::text[], 'snapshot times, checkpoints and packed marks'),
        ('log', d.log_table,
         ARRAY['revision bigint', 'changed_at timestamp with time zone', 'username name COLLATE "C"',
               'operation text COLLATE "default"', 'inserted bigint', 'closed bigint', 'updated bigint', 'deleted bigint',
               'details jsonb'],
         '{changed_at,username,operation,inserted,closed,updated,deleted,details}', '{revision}',
         'one row for each revision; read it with scd_log'),
        ('changes', d.changes_table,
         ARRAY['revision bigint', 'chunk integer', 'relation "char"', 'columns integer', 'lines text COLLATE "default"'],
         '{relation,columns,lines}', '{revision,chunk}', 'what each revision changed; read it with scd_changes'),
        ('rejects', d.rejects_table,
         ARRAY['revision bigint', 'ordinal bigint', 'reason text COLLATE "default"', 'data jsonb',
               'business_key text[] COLLATE "default"'],
         '{reason,data}', '{revision,ordinal}', 'source rows that loads set aside; read it with scd_rejects')
$$;
COMMENT ON FUNCTION scd_internal.side_table_kinds IS 'the shape of each side table of a dimension';

CREATE FUNCTION scd_internal.has_shape(side regclass, columns text[]) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    SELECT relkind = 'r' AND relnatts = cardinality(actual) AND actual = columns
    FROM pg_class, (SELECT ARRAY(SELECT name || ' ' || definition FROM scd_internal.columns(side))) present(actual)
    WHERE oid = side
$$;
COMMENT ON FUNCTION scd_internal.has_shape IS 'whether a table has just these columns, and never had others';

CREATE FUNCTION scd_internal.damaged_side_tables(d scd_internal.dimensions) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT kind FROM scd_internal.side_table_kinds(d)
    WHERE scd_internal.require_format(d)
      AND NOT EXISTS (SELECT FROM pg_class side JOIN pg_class dimension USING (relowner)
                      WHERE side.oid = relation AND dimension.oid = d.dimension AND scd_internal.has_shape(relation, columns))
    ORDER BY kind
$$;
COMMENT ON FUNCTION scd_internal.damaged_side_tables IS 'the kinds of side table that were dropped or altered, or have another owner';
