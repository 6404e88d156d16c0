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

CREATE FUNCTION scd_internal.is_due_for_tracking(live regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT s.live IS NOT NULL AND NOT relispartition AND NOT scd_internal.matches(relname, s.except_tables)
           AND NOT scd_internal.is_private(c.oid) AND NOT scd_internal.is_registered(c.oid)
           AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, c.oid, 'e'))
    FROM pg_class c, scd_internal.schema_of(c.oid) s WHERE c.oid = is_due_for_tracking.live
$$;
COMMENT ON FUNCTION scd_internal.is_due_for_tracking IS 'whether a table is in a tracked schema, and is neither excepted nor scd''s or another extension''s';

CREATE FUNCTION scd_internal.awaits_tracking(live regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.is_due_for_tracking(root) AND scd_internal.history_of(root) IS NULL FROM coalesce(pg_partition_root(live), live) root
$$;
COMMENT ON FUNCTION scd_internal.awaits_tracking IS 'whether a table, or the one that it is a partition of, should have a history and has none';

CREATE FUNCTION scd_internal.why_untracked(live regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(scd_internal.obstacle_to_tracking(live),
                    (SELECT 'It was a partition, which only a repeated scd_track_schema takes in.' FROM scd_internal.unique_keys(live) LIMIT 1), 'It has no key.')
$$;
COMMENT ON FUNCTION scd_internal.why_untracked IS 'why a table in a tracked schema has no history';

CREATE FUNCTION scd_internal.refuse_untracked(live regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('55000', format('%s is in a tracked schema, but its changes cannot be recorded', live),
                             scd_internal.why_untracked(live),
                             'Give it a primary key if it has none, or name it in the argument "except_tables" of scd_track_schema.')
    WHERE scd_internal.awaits_tracking(live)
$$;
COMMENT ON FUNCTION scd_internal.refuse_untracked IS 'raises 55000 for a table that should have a history and has none';

CREATE FUNCTION scd_internal.keep_untracked_rows() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.refuse_untracked(coalesce(pg_partition_root(TG_RELID), TG_RELID));
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.keep_untracked_rows IS 'refuses a statement that would lose values which a tracked schema should keep';

-- A migration may add the key later, and fill the table first. Only changing its rows would lose a past.
CREATE FUNCTION scd_internal.guard_untracked(live regclass, is_wanted boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    guard record;
BEGIN
    FOR guard IN SELECT member, tgname FROM scd_internal.partition_tree(live) JOIN pg_class ON oid = member
                 LEFT JOIN pg_trigger ON (tgrelid, tgfoid) = (member, 'scd_internal.keep_untracked_rows'::regproc)
                 WHERE relkind <> 'f' AND is_wanted = (tgname IS NULL)
    LOOP
        IF is_wanted AND guard.member = live THEN
            RAISE NOTICE '% takes no UPDATE, DELETE or TRUNCATE until it is tracked', live
                USING DETAIL = scd_internal.why_untracked(coalesce(pg_partition_root(live), live));
        END IF;
        EXECUTE format(CASE WHEN is_wanted THEN 'CREATE TRIGGER scd_untracked BEFORE UPDATE OR DELETE OR TRUNCATE ON %s '
                                                'EXECUTE FUNCTION scd_internal.keep_untracked_rows(); ALTER TABLE %1$s ENABLE ALWAYS TRIGGER scd_untracked'
                            ELSE 'DROP TRIGGER %2$I ON %1$s' END, guard.member, guard.tgname);
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.guard_untracked IS 'gives a table the trigger keep_untracked_rows, or takes that away';

-- Returns the history, or NULL for a table that is passed over.
CREATE FUNCTION scd_internal.track_in_schema(live regclass) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s scd_internal.schemas := scd_internal.schema_of(live);
    class pg_class := (SELECT c FROM pg_class c WHERE oid = live);
    history regclass := scd_internal.history_of(live);
    name text := format('%I.%I', s.history, class.relname);
    key text[] := (SELECT columns FROM scd_internal.unique_keys(live) ORDER BY is_primary DESC, cardinality(columns), columns LIMIT 1);
    own jsonb := scd_internal.arguments_for('scd_track', s.options) - '{live,history,business_key,exclude,mask,options}'::text[];
BEGIN
    IF NOT scd_internal.is_due_for_tracking(live) OR history IS NULL AND (key IS NULL OR scd_internal.obstacle_to_tracking(live) IS NOT NULL) THEN
        PERFORM scd_internal.guard_untracked(live, scd_internal.awaits_tracking(live));
        RETURN NULL;
    END IF;
    PERFORM scd_internal.create_history_schema(class.relnamespace, s.history);
    EXECUTE 'SELECT ' || scd_internal.call_sql('scd_track', live, own || jsonb_build_object(
        'history', CASE WHEN history IS NULL THEN name END, 'business_key', CASE WHEN coalesce(history, to_regclass(name)) IS NULL THEN key END,
        'options', s.options - ARRAY(SELECT jsonb_object_keys(own)))) INTO history;
    RETURN history;
END
$$;
COMMENT ON FUNCTION scd_internal.track_in_schema IS 'tracks a table with the settings of its schema';

CREATE FUNCTION scd_internal.tables_in(home regnamespace) RETURNS regclass[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT oid::regclass FROM pg_class WHERE relnamespace = home AND relkind IN ('r', 'p') ORDER BY relname)
$$;
COMMENT ON FUNCTION scd_internal.tables_in IS 'the tables of a schema';

-- Whoever can make a table in the live schema must be able to make its history.
CREATE FUNCTION scd_internal.create_history_schema(live regnamespace, history text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.execute(format('CREATE SCHEMA %I', history) || ARRAY(
        SELECT format('GRANT %s ON SCHEMA %I TO %s', privilege_type, history, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM aclexplode(coalesce(nspacl, acldefault('n', nspowner)))))
    FROM pg_namespace WHERE oid = live AND to_regnamespace(quote_ident(history)) IS NULL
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
    relation regclass;
BEGIN
    PERFORM scd_internal.require_argument('live', live IS NOT NULL);
    PERFORM scd_internal.require_schema_owner(live_name), scd_internal.require_elements('exclude', exclude),
            scd_internal.require_elements('mask', mask), scd_internal.require_elements('except_tables', except_tables);
    PERFORM scd_internal.require_matches(argument, ARRAY(SELECT unnest(given) EXCEPT SELECT unnest(stored)), scd_internal.tables_in(live), 'schema ' || live)
    FROM (VALUES ('exclude', exclude, s.exclude), ('mask', mask, s.mask)) list(argument, given, stored);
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
    FOREACH relation IN ARRAY scd_internal.tables_in(live) LOOP
        RETURN QUERY SELECT tracked_in FROM scd_internal.track_in_schema(relation) tracked_in WHERE tracked_in IS NOT NULL;
        -- Better now than when the application's next statement fails.
        IF scd_internal.awaits_tracking(relation) AND scd_internal.is_due_for_tracking(relation) THEN
            PERFORM scd_internal.refuse_untracked(relation) WHERE scd_internal.has_rows(relation);
        END IF;
    END LOOP;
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
    FOREACH relation IN ARRAY scd_internal.tables_in(live) LOOP
        PERFORM scd_internal.guard_untracked(relation, false);
        CONTINUE WHEN scd_internal.history_of(relation) IS NULL;
        EXECUTE 'SELECT ' || scd_internal.call_sql('scd_untrack', relation, '{}');
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_untrack_schema IS 'stops recording the changes of all tables of a schema; their histories stay';
