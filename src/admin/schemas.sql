-- scd_track_schema and scd_untrack_schema. ddl/schemas.sql brings in the tables that come later.

CREATE FUNCTION scd_internal.owns_schema(name text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname::text = name
$$;
COMMENT ON FUNCTION scd_internal.owns_schema IS 'whether the caller has the rights of a schema''s owner; NULL if there is no such schema';

CREATE FUNCTION scd_internal.require_schema_owner(name text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('42501', format('must be owner of schema %I', name)) WHERE scd_internal.owns_schema(name) IS NOT TRUE
$$;
COMMENT ON FUNCTION scd_internal.require_schema_owner IS 'raises 42501 unless the caller owns the schema';

-- The row of a schema that is gone is nobody's, and a dump that left the schema out does not bring it.
-- The owner of a table may make an exception of that table.
CREATE FUNCTION scd_internal.protect_schemas() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_jsonb(OLD) - 'except_tables' = to_jsonb(NEW) - 'except_tables' AND EXISTS (
        SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname::text = NEW.live AND NEW.except_tables = OLD.except_tables || relname::text COLLATE "default"
          AND strpos(relname, '*') = 0 AND pg_has_role(relowner, 'USAGE'))
    THEN
        RETURN NEW;
    ELSIF TG_OP = 'INSERT' AND scd_internal.owns_schema(NEW.live) IS NULL THEN
        RETURN NULL;
    END IF;
    PERFORM scd_internal.require_schema_owner(name) FROM (VALUES (OLD.live), (NEW.live)) named(name)
    WHERE NOT scd_internal.owns_schema(name) OR name = NEW.live;
    RETURN coalesce(NEW, OLD);
END
$$;
COMMENT ON FUNCTION scd_internal.protect_schemas IS 'lets only the owner of a schema change its catalog row';

CREATE TRIGGER protect BEFORE INSERT OR UPDATE OR DELETE ON scd_schemas FOR EACH ROW EXECUTE FUNCTION scd_internal.protect_schemas();

CREATE FUNCTION scd_internal.schema_of(relation regclass) RETURNS scd_internal.schemas
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT s FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN scd_internal.schemas s ON live = nspname::text WHERE c.oid = relation
$$;
COMMENT ON FUNCTION scd_internal.schema_of IS 'the catalog row of a table''s schema, if that is tracked';

-- Returns the history, or NULL for a table that is passed over.
CREATE FUNCTION scd_internal.track_in_schema(live regclass) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s scd_internal.schemas := scd_internal.schema_of(live);
    class pg_class := (SELECT c FROM pg_class c WHERE oid = live);
    d scd_internal.dimensions := (SELECT h FROM scd_internal.dimensions h WHERE live_table = live);
    key text[] := (SELECT columns FROM scd_internal.unique_keys(live) ORDER BY is_primary DESC, cardinality(columns), columns LIMIT 1);
    own jsonb := scd_internal.arguments_for('scd_track', s.options) - '{live,history,business_key,exclude,mask,options}'::text[];
    history regclass;
BEGIN
    IF scd_internal.matches(class.relname, s.except_tables) OR d.dimension IS NULL AND scd_internal.obstacle_to_tracking(live) IS NOT NULL
       OR EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, live, 'e'))
       OR scd_internal.is_private(live)
    THEN
        RETURN NULL;
    ELSIF key IS NULL AND d.dimension IS NULL THEN
        RAISE WARNING '% is not tracked until it has a key', live USING HINT = 'Add a primary key, or name the table in "except_tables".';
        RETURN NULL;
    END IF;
    PERFORM scd_internal.create_history_schema(class.relnamespace, s.history);
    -- A table that has a history keeps it, and what it leaves out.
    SELECT * INTO d FROM scd_internal.dimensions
    WHERE dimension = coalesce(d.dimension, to_regclass(format('%I.%I', s.history, class.relname)));
    EXECUTE 'SELECT ' || scd_internal.call_sql('scd_track', live, own || jsonb_build_object(
        'history', CASE WHEN d.live_table IS DISTINCT FROM live THEN format('%I.%I', s.history, class.relname) END,
        'business_key', CASE WHEN d.dimension IS NULL THEN key END,
        'exclude', ARRAY(SELECT DISTINCT unnest(s.exclude || d.live_excluded) ORDER BY 1),
        'mask', ARRAY(SELECT DISTINCT unnest(s.mask || d.live_masks) ORDER BY 1),
        'options', s.options - ARRAY(SELECT jsonb_object_keys(own)))) INTO history;
    RETURN history;
END
$$;
COMMENT ON FUNCTION scd_internal.track_in_schema IS 'tracks a table with the settings of its schema';

-- Whoever can make a table in the live schema must be able to make its history.
CREATE FUNCTION scd_internal.create_history_schema(live regnamespace, history text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    IF to_regnamespace(quote_ident(history)) IS NOT NULL THEN
        RETURN;
    END IF;
    EXECUTE format('CREATE SCHEMA %I', history);
    FOR statement IN
        SELECT format('GRANT %s ON SCHEMA %I TO %s', privilege_type, history, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM pg_namespace, aclexplode(coalesce(nspacl, acldefault('n', nspowner))) WHERE oid = live
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.create_history_schema IS 'creates a schema with the privileges of another, unless it exists';

CREATE FUNCTION scd_track_schema(
    live regnamespace, history text = NULL, exclude text[] = NULL, mask text[] = NULL, except_tables text[] = NULL,
    options jsonb = '{}') RETURNS SETOF regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    live_name text := (SELECT nspname FROM pg_namespace WHERE oid = live);
    s scd_internal.schemas := (SELECT stored FROM scd_internal.schemas stored WHERE stored.live = live_name);
    parts text[] := coalesce(parse_ident(history), ARRAY[coalesce(s.history, live_name || '_history')]);
BEGIN
    PERFORM scd_internal.require_argument('live', live IS NOT NULL);
    PERFORM scd_internal.require_schema_owner(live_name), scd_internal.require_elements('exclude', exclude),
            scd_internal.require_elements('mask', mask), scd_internal.require_elements('except_tables', except_tables);
    s := ROW(live_name, parts[1], coalesce(exclude, s.exclude, '{}'), coalesce(mask, s.mask, '{}'), coalesce(except_tables, s.except_tables, '{}'),
             coalesce(nullif(scd_internal.tracking_options(options), '{}'), s.options, '{}'));
    IF live_name ~ '^pg_' OR live_name IN ('information_schema', 'scd_internal')
       OR EXISTS (SELECT FROM scd_internal.schemas other WHERE other.history = live_name)
    THEN
        RAISE EXCEPTION 'schema % cannot be tracked', live USING ERRCODE = 'wrong_object_type', DETAIL = 'It is a system schema, or holds histories.';
    ELSIF cardinality(parts) > 1 OR s.history <> s.history::name::text OR s.history = live_name
          OR EXISTS (SELECT FROM scd_internal.schemas other WHERE other.live = s.history)
    THEN
        RAISE EXCEPTION '"%" cannot be the schema of the histories', array_to_string(parts, '.') USING ERRCODE = 'invalid_parameter_value',
            HINT = 'In the argument "history", give a short name of a schema that is not tracked.';
    END IF;
    PERFORM scd_internal.create_history_schema(live, s.history);
    DELETE FROM scd_internal.schemas stored WHERE stored.live = live_name;
    INSERT INTO scd_internal.schemas SELECT s.*;
    RETURN QUERY
    WITH result AS MATERIALIZED (
        SELECT scd_internal.track_in_schema(relation) AS tracked_in
        FROM unnest(ARRAY(SELECT oid::regclass FROM pg_class WHERE relnamespace = live AND relkind IN ('r', 'p') ORDER BY relname)) relation)
    SELECT tracked_in FROM result WHERE tracked_in IS NOT NULL;
END
$$;
COMMENT ON FUNCTION scd_track_schema IS 'tracks each table of a schema that has a key, now or later, and returns the histories';

CREATE FUNCTION scd_untrack_schema(live regnamespace) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    live_name text := (SELECT nspname FROM pg_namespace WHERE oid = live);
    relation regclass;
BEGIN
    PERFORM scd_internal.require_argument('live', live IS NOT NULL);
    DELETE FROM scd_internal.schemas stored WHERE stored.live = live_name;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'schema % is not tracked', live USING ERRCODE = 'object_not_in_prerequisite_state',
            HINT = 'Name the live schema, not that of the histories. For a single table, call scd_untrack.';
    END IF;
    FOR relation IN SELECT live_table FROM scd_internal.dimensions JOIN pg_class ON oid = live_table WHERE relnamespace = live ORDER BY relname LOOP
        EXECUTE 'SELECT ' || scd_internal.call_sql('scd_untrack', relation, '{}');
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_untrack_schema IS 'stops recording the changes of all tables of a schema; their histories stay';
