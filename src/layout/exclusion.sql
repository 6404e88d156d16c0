-- The exclusion guard: how it is built, and how to tell it from other constraints. It has two forms.
--
--   EXCLUDE USING gist (scd_internal.span(valid_from, valid_to, inclusive_end, key…) WITH &&)
--
--   EXCLUDE USING gist (hash_record(ROW(key…)) WITH =, key… WITH =, period WITH &&)
--   WHERE ((valid_from < valid_to) IS NOT FALSE)
--
-- The second, portable one needs btree_gist in place of scd. It serves tables that leave scd, and partitioned
-- tables, where PostgreSQL wants to see the key's columns. 1.1 built it too, and 1.0 with NOT isempty(period).
-- Its hash halves the cost of an insert. Its condition excuses no row, but hides the index from the planner,
-- which takes it for as good as the B-tree, and lets the build pass over a backward period that was just deleted.

CREATE FUNCTION scd_internal.equality_operator(of_type regtype) RETURNS oid
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT amopopr
    FROM pg_type base, pg_opclass
    JOIN pg_am ON pg_am.oid = opcmethod AND amname = 'btree'
    JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3)
    JOIN pg_type input ON input.oid = opcintype
    WHERE base.oid = scd_internal.type_under_domains(of_type) AND opcdefault
      AND (opcintype = base.oid
           OR opcintype = CASE base.typtype WHEN 'e' THEN 'anyenum' WHEN 'r' THEN 'anyrange'
                                            WHEN 'm' THEN 'anymultirange' END::regtype
           OR opcintype IN (SELECT casttarget FROM pg_cast WHERE castsource = base.oid AND castmethod = 'b' AND castcontext = 'i'))
    ORDER BY opcintype = base.oid DESC, input.typispreferred DESC
    LIMIT 1
$$;
COMMENT ON FUNCTION scd_internal.equality_operator IS 'the equality of the default B-tree class of a scalar type; NULL for arrays and rows';

CREATE FUNCTION scd_internal.key_operators(d scd_internal.dimensions)
RETURNS TABLE (name text, number smallint, type regtype, equality oid)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT name, number, type, scd_internal.equality_operator(type)
    FROM unnest(d.business_key) WITH ORDINALITY key(name, n) JOIN scd_internal.columns(d.dimension) USING (name)
    ORDER BY n
$$;
COMMENT ON FUNCTION scd_internal.key_operators IS 'the key columns in order, each with its own equality';

CREATE FUNCTION scd_internal.takes_own_guard(d scd_internal.dimensions) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT bool_and(relkind <> 'p' AND d.shard_tables IS NULL AND scd_internal.span_takes(atttypid))
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid WHERE pg_class.oid = d.dimension AND attname = ANY (d.business_key)
$$;
COMMENT ON FUNCTION scd_internal.takes_own_guard IS 'whether the guard can have the operator class of scd';

CREATE FUNCTION scd_internal.span_sql(d scd_internal.dimensions) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('scd_internal.span(%I, %I, %s, %s)', d.valid_from, d.valid_to, d.inclusive_end::text, scd_internal.quoted(d.business_key))
$$;
COMMENT ON FUNCTION scd_internal.span_sql IS 'what the guard indexes, as PostgreSQL prints it';

CREATE FUNCTION scd_internal.exclusion_guards(d scd_internal.dimensions) RETURNS SETOF name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    guard record;
BEGIN
    FOR guard IN SELECT conname, conindid, pg_get_constraintdef(oid) AS definition FROM pg_constraint
                 WHERE conrelid = d.dimension AND contype = 'x' AND d.scd_type = 2
    LOOP
        IF starts_with(guard.definition, format('EXCLUDE USING gist (%s WITH OPERATOR(scd_internal.&&))', scd_internal.span_sql(d))) THEN
            RETURN QUERY SELECT guard.conname FROM pg_index
                         WHERE indexrelid = guard.conindid AND indpred IS NULL AND scd_internal.takes_own_guard(d);
        ELSIF scd_internal.is_portable_guard(d, guard.conindid) THEN
            RETURN NEXT guard.conname;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.exclusion_guards IS 'the exclusion constraints that keep the versions of each key apart, and do nothing else';

CREATE FUNCTION scd_internal.is_portable_guard(d scd_internal.dimensions, index oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    SELECT true FROM pg_constraint
    WHERE (conrelid, conindid, contype) = (d.dimension, index, 'x')
      AND (SELECT indpred IS NULL
                  OR pg_get_expr(indpred, indrelid) IN (format('(%s IS NOT FALSE)', scd_internal.nonempty_test(d)),
                                                        format('(NOT isempty(%s))', scd_internal.period_range(d)))
           FROM pg_index WHERE indexrelid = conindid)
      AND (SELECT array_agg(element ORDER BY element)
           FROM unnest(conkey, conexclop) WITH ORDINALITY e(number, operator, n),
                pg_get_indexdef(conindid, n::integer, false) expression,
                format('%s %s', scd_internal.without_default_bounds(expression), operator) element
           WHERE expression <> format('hash_record(ROW(%s))', scd_internal.quoted(d.business_key)))
        = (SELECT array_agg(element ORDER BY element)
           FROM (SELECT format('%I %s', name, equality) FROM scd_internal.key_operators(d)
                 UNION ALL
                 SELECT format('%s %s', scd_internal.period_range(d), '&&(anyrange,anyrange)'::regoperator::oid)
           ) wanted(element))
$$;
COMMENT ON FUNCTION scd_internal.is_portable_guard IS 'true if an exclusion constraint compares just the key''s columns and the period as a range';

CREATE FUNCTION scd_internal.key_is_hashable(d scd_internal.dimensions) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT hash_record(ROW(%s)) FROM (SELECT (NULL::%s).*) no_row',
                   scd_internal.quoted(d.business_key), scd_internal.row_type(d.dimension));
    RETURN true;
EXCEPTION WHEN undefined_function THEN
    RETURN false;
END
$$;
COMMENT ON FUNCTION scd_internal.key_is_hashable IS 'whether every key column has a hash function';

CREATE FUNCTION scd_internal.portable_guard(d scd_internal.dimensions) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('EXCLUDE USING gist (%s%s, %s WITH &&) WHERE (%s IS NOT FALSE)',
                  CASE WHEN scd_internal.key_is_hashable(d)
                       THEN format('hash_record(ROW(%s)) WITH =, ', scd_internal.quoted(d.business_key)) END,
                  string_agg(format('%I WITH OPERATOR(%s.%s)', name, oprnamespace::regnamespace, oprname), ', ' ORDER BY ordinality),
                  scd_internal.period_range(d), scd_internal.nonempty_test(d))
    FROM scd_internal.key_operators(d) WITH ORDINALITY JOIN pg_operator ON pg_operator.oid = equality
$$;
COMMENT ON FUNCTION scd_internal.portable_guard IS 'the definition of a guard that needs nothing of scd';

CREATE FUNCTION scd_internal.exclusion_statement(d scd_internal.dimensions) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN format('ALTER TABLE %s ADD CONSTRAINT %I %s', d.dimension, scd_internal.free_name(d.dimension, 'guard'),
                  CASE WHEN scd_internal.takes_own_guard(d)
                       THEN format('EXCLUDE USING gist (%s WITH OPERATOR(scd_internal.&&))', scd_internal.span_sql(d))
                       ELSE scd_internal.portable_guard(d) END);
END
$$;
COMMENT ON FUNCTION scd_internal.exclusion_statement IS 'SQL that adds the exclusion guard';
