-- The view NAME_current and the functions NAME_as_of of a dimension: its "readers".
--
-- They are in no catalog, so any dump takes them along. They are known by their owner, their name and
-- the alias that they give the table. PostgreSQL lets no column that they read be dropped or retyped,
-- so before a change of columns they are made hollow, under another alias, and filled again after it.

CREATE FUNCTION scd_internal.readers(d scd_internal.dimensions)
RETURNS TABLE (kind text, identity text, object oid, name name, namespace oid, owner oid, argument regtype, is_hollow boolean)
LANGUAGE sql STABLE ROWS 4 SET search_path = pg_catalog, pg_temp AS $$
    WITH dependent AS MATERIALIZED (
        SELECT DISTINCT classid, objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = d.dimension)
    SELECT kind, identity, object, name, namespace, owner, argument, body ~ ':aliasname scd_hollow ' FROM (
        SELECT 'VIEW', c.oid::regclass::text, c.oid, relname, relnamespace, relowner, NULL::regtype, ev_action::text
        FROM dependent JOIN pg_rewrite r ON (classid, objid) = (r.tableoid, r.oid) JOIN pg_class c ON c.oid = ev_class
        WHERE relkind = 'v' AND ev_type = '1' AND relname ~ '_current$'
        UNION ALL
        SELECT 'FUNCTION', p.oid::regprocedure::text, p.oid, proname, pronamespace, proowner, proargtypes[0]::regtype, prosqlbody::text
        FROM dependent JOIN pg_proc p ON (classid, objid) = (p.tableoid, p.oid) WHERE proname ~ '_as_of$'
        OFFSET 0  -- or the bodies of all views and functions would be searched
    ) reader(kind, identity, object, name, namespace, owner, argument, body)
    -- While the table changes hands, its log still has the former owner.
    WHERE body ~ ':aliasname scd_(version|hollow) ' AND owner IN (SELECT relowner FROM pg_class WHERE oid IN (d.dimension, d.log_table))
$$;
COMMENT ON FUNCTION scd_internal.readers IS 'the view and functions that scd_create_views made for a dimension';

CREATE FUNCTION scd_internal.reader_name(relation regclass, kind text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT relname || CASE kind WHEN 'VIEW' THEN '_current' ELSE '_as_of' END FROM pg_class WHERE oid = relation
$$;
COMMENT ON FUNCTION scd_internal.reader_name IS 'the name that the view or the functions of a dimension should have';

CREATE FUNCTION scd_internal.reader_sql(d scd_internal.dimensions, namespace regnamespace, name text, argument regtype, hollow boolean = false)
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN argument IS NULL
        THEN format('VIEW %s.%I WITH (security_invoker) AS SELECT * FROM %s scd_version WHERE %s',
                    namespace, name, d.dimension, scd_internal.valid_at_test(d, scd_internal.present_sql()))
        ELSE format('FUNCTION %s.%I(at %s) RETURNS SETOF %s LANGUAGE sql STABLE PARALLEL RESTRICTED BEGIN ATOMIC %s; END',
                    namespace, name, argument, d.dimension,
                    CASE WHEN hollow THEN format('SELECT scd_hollow FROM %s scd_hollow', d.dimension)
                         ELSE scd_internal.kept_versions_query(d, '*',
                                  CASE argument WHEN 'timestamptz'::regtype THEN '$1' ELSE scd_internal.instant_sql(d, '$1') END) END) END
$$;
COMMENT ON FUNCTION scd_internal.reader_sql IS 'the definition of the view, or of the function with this argument, to follow CREATE';

CREATE FUNCTION scd_internal.add_reader(d scd_internal.dimensions, namespace regnamespace, name text, argument regtype) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text := CASE WHEN argument IS NULL THEN 'VIEW' ELSE 'FUNCTION' END;
    identity text := format('%s.%I%s', namespace, name, '(' || argument || ')');
BEGIN
    IF EXISTS (SELECT FROM scd_internal.readers(d) r WHERE r.argument IS NOT DISTINCT FROM add_reader.argument) THEN
        RETURN;
    END IF;
    EXECUTE 'CREATE ' || scd_internal.reader_sql(d, namespace, name, argument);
    EXECUTE format('COMMENT ON %s %s IS %L', kind, identity, 'kept by scd for a dimension: the versions that '
                   || CASE kind WHEN 'VIEW' THEN 'are valid now' ELSE 'were valid at a time' END);
    EXECUTE format('ALTER %s %s OWNER TO %s', kind, identity, (SELECT relowner::regrole FROM pg_class WHERE oid = d.dimension));
    -- They run with the caller's rights, so the privileges on the table decide.
    EXECUTE format('GRANT %s %s TO PUBLIC', CASE kind WHEN 'VIEW' THEN 'SELECT ON' ELSE 'EXECUTE ON FUNCTION' END, identity);
END
$$;
COMMENT ON FUNCTION scd_internal.add_reader IS 'makes the view, or the function with this argument, unless the dimension has it';

-- A literal goes to scd_time. Were that the only function, a timestamptz would hide from the planner behind a cast.
CREATE FUNCTION scd_internal.reader_arguments() RETURNS SETOF regtype
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT unnest('{timestamptz,timestamp,date}'::regtype[] || 'scd_time'::regtype);
END;
COMMENT ON FUNCTION scd_internal.reader_arguments IS 'the types for which a dimension has a function NAME_as_of';

CREATE FUNCTION scd_create_views(dimension regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.locked(dimension, readers_too => false);
    namespace regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = dimension);
BEGIN
    PERFORM scd_internal.require_unsharded(dimension, 'scd_create_views') WHERE d.shard_tables IS NOT NULL;
    IF octet_length(scd_internal.reader_name(dimension, 'VIEW')) > current_setting('max_identifier_length')::integer THEN
        RAISE EXCEPTION 'the name of % is too long to take the ending "_current"', dimension
            USING ERRCODE = 'name_too_long', HINT = 'Rename the table, or use scd_as_of.';
    END IF;
    PERFORM scd_internal.add_reader(d, namespace, scd_internal.reader_name(dimension, 'VIEW'), NULL);
    PERFORM scd_internal.add_reader(d, namespace, scd_internal.reader_name(dimension, 'FUNCTION'), argument)
    FROM scd_internal.reader_arguments() argument;
END
$$;
COMMENT ON FUNCTION scd_create_views IS 'makes the view NAME_current and the function NAME_as_of(at), which follow changes of the table';

CREATE FUNCTION scd_internal.drop_readers(relation regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.execute(array_agg(format('DROP %s %s', kind, identity)))
    FROM scd_internal.dimensions d, scd_internal.readers(d) WHERE dimension = relation
$$;
COMMENT ON FUNCTION scd_internal.drop_readers IS 'drops the view and functions of a dimension, if it has any';

CREATE FUNCTION scd_drop_views(dimension regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.registered(dimension), scd_internal.require_owner(dimension);
    SELECT scd_internal.drop_readers(dimension);
$$;
COMMENT ON FUNCTION scd_drop_views IS 'drops what scd_create_views made';
