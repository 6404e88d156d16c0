-- Reserved and inferred members. storage/members.c says how they are stored.

CREATE FUNCTION scd_internal.member_start(dimension regclass) RETURNS timestamptz
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.initial_time(scd_internal.registered(dimension))
$$;
COMMENT ON FUNCTION scd_internal.member_start IS 'the time from which a new member is valid';

CREATE FUNCTION scd_internal.reserve(dimension regclass, start timestamptz, member jsonb) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_reserve';
COMMENT ON FUNCTION scd_internal.reserve IS 'stores a reserved member, or adopts its row';

CREATE FUNCTION scd_reserve(dimension regclass, member jsonb) RETURNS void
LANGUAGE sql AS $$
    SELECT scd_internal.require_argument('member', member IS NOT NULL);
    SELECT scd_internal.reserve(dimension, scd_internal.member_start(dimension), member);
    SELECT scd_internal.advance_surrogate(scd_internal.registered(dimension));
$$;
COMMENT ON FUNCTION scd_reserve IS
    'adds or adopts a member that loads leave alone, such as ''{"scd_key": -1, "customer_id": -1, "name": "unknown"}''';

CREATE FUNCTION scd_internal.infer(dimension regclass, start timestamptz, keys anyarray) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_infer';
COMMENT ON FUNCTION scd_internal.infer IS 'adds an inferred member for each of these distinct keys that has no version';

CREATE FUNCTION scd_internal.require_defaults(d scd_internal.dimensions) RETURNS void
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('55000', format('column "%s" of %s is NOT NULL, and has no default for an inferred member', name, d.dimension),
                             hint => format('Run ALTER TABLE %s ALTER %I SET DEFAULT ....', d.dimension, name))
    FROM scd_internal.columns(d.dimension) JOIN pg_type t ON t.oid = type
    WHERE name = ANY (d.type1 || d.type2) AND (not_null OR t.typnotnull) AND NOT (has_default OR is_identity) AND t.typdefault IS NULL
$$;
COMMENT ON FUNCTION scd_internal.require_defaults IS 'raises 55000 if a column needs a value that only a source would give';

CREATE FUNCTION scd_internal.queue_inferring(fact regclass, dimension regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('42501', format('permission denied to infer members of %s', dimension),
                             format('A link of %s has missing => ''infer''.', fact),
                             'Loading or restating its facts needs INSERT on the dimension.')
    WHERE NOT has_any_column_privilege(dimension, 'INSERT');
    SELECT scd_internal.queue(dimension);
$$;
COMMENT ON FUNCTION scd_internal.queue_inferring IS 'waits for one dimension to which a fact table can add members, if the caller may add them';

-- A load cannot wait for a dimension once it holds its links: runs and corrections lock in the other order.
CREATE FUNCTION scd_internal.await_dimensions(fact regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.require_links(fact);
    PERFORM scd_internal.queue_inferring(l.fact, l.dimension) FROM scd_internal.links l
    WHERE l.fact = await_dimensions.fact AND l.missing = 'infer' ORDER BY l.dimension;
    PERFORM scd_internal.require_all_rows(l.dimension) FROM scd_internal.links l WHERE l.fact = await_dimensions.fact;
    PERFORM scd_internal.require_read_committed('loading or restating facts') WHERE EXISTS (
        SELECT FROM scd_internal.links l WHERE l.fact = await_dimensions.fact AND l.restate = 'always');
    PERFORM scd_internal.hold_dimension(l.dimension) FROM scd_internal.links l WHERE l.fact = await_dimensions.fact ORDER BY l.dimension;
END
$$;
COMMENT ON FUNCTION scd_internal.await_dimensions IS 'waits for the changes of a fact table''s dimensions, and keeps them from committing until the caller has';

-- A key that the dimension would cut short or round is left missing.
CREATE FUNCTION scd_internal.unknown_keys_sql(link scd_internal.links, facts_sql text, keys text[], at_sql text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT DISTINCT member.* FROM %s, LATERAL (SELECT %s) member WHERE %s%s'
                  ' AND NOT EXISTS (SELECT FROM %s known WHERE %s)',
                  facts_sql,
                  (SELECT string_agg(format('%s::%s%s AS %I', value_sql, t.modified_sql, ' COLLATE ' || t.collation_sql, name), ', ' ORDER BY n)
                   FROM unnest(d.business_key, keys) WITH ORDINALITY k(name, value_sql, n),
                        scd_internal.value_type_in(link.dimension, name) t),
                  scd_internal.same_key_sql(link, d, 'member', keys),
                  ' AND ' || scd_internal.fact_time_sql(link, d, at_sql) || ' IS NOT NULL',
                  link.dimension, scd_internal.same_key_sql(link, d, 'known', keys))
    FROM scd_internal.linked_dimension(link) d
$$;
COMMENT ON FUNCTION scd_internal.unknown_keys_sql IS 'a query for the keys of some facts that their dimension lacks';

CREATE FUNCTION scd_internal.infer_sql(dimension regclass, keys_sql text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT scd_internal.infer(%L, scd_internal.member_start(%1$L), pg_catalog.array_agg(ROW(lacking.*))) FROM (%s) lacking',
                  dimension, keys_sql)
$$;
COMMENT ON FUNCTION scd_internal.infer_sql IS 'a statement that adds an inferred member for each row of a query';
