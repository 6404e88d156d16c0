-- Keeping the view and functions of a dimension in step with its table. reader_views.sql says how they are known.

-- A query locks the view before the table, so a command that will change both does too.
CREATE FUNCTION scd_internal.lock_readers(relation regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.execute(array_agg('LOCK TABLE ' || identity))
    FROM scd_internal.dimensions d, scd_internal.readers(d) WHERE dimension = relation AND kind = 'VIEW'
$$;
COMMENT ON FUNCTION scd_internal.lock_readers IS 'keeps queries away from the view of a dimension, and then from its table';

CREATE FUNCTION scd_internal.hollow_readers(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reader record;
BEGIN
    PERFORM scd_internal.lock_readers(relation);
    FOR reader IN SELECT d, r.* FROM scd_internal.dimensions d, scd_internal.readers(d) r WHERE dimension = relation LOOP
        EXECUTE 'CREATE OR REPLACE ' || CASE reader.kind
            WHEN 'FUNCTION' THEN scd_internal.reader_sql(reader.d, reader.namespace, reader.name, reader.argument, hollow => true)
            ELSE (SELECT format('VIEW %s AS SELECT %s FROM %s scd_hollow', reader.identity,
                                string_agg(format('NULL::%s AS %I', definition, name), ', ' ORDER BY number), relation)
                  FROM scd_internal.columns(reader.object)) END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.hollow_readers IS 'makes the view and functions of a dimension let go of its columns, until the end of the command';

CREATE FUNCTION scd_internal.view_trappings(view regclass, kept_columns text[]) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH part AS (
        SELECT 0 AS number, NULL AS name, coalesce(relacl, acldefault('r', relowner)) AS acl FROM pg_class WHERE oid = view
        UNION ALL
        SELECT attnum, attname, attacl FROM pg_attribute WHERE attrelid = view AND attname = ANY (kept_columns))
    SELECT ARRAY(
        SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type, '(' || quote_ident(name) || ')', view,
                      coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'), CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
        FROM part, aclexplode(acl)
        UNION ALL
        SELECT format('COMMENT ON %s IS %L', coalesce('COLUMN ' || view || '.' || quote_ident(name), 'VIEW ' || view), description)
        FROM part JOIN pg_description ON (classoid, objoid, objsubid) = ('pg_class'::regclass, view, number))
$$;
COMMENT ON FUNCTION scd_internal.view_trappings IS 'the statements that give a new view the grants and comments of this one';

-- In place where columns were only added, so that the user's views on it can stay.
CREATE FUNCTION scd_internal.refill_view(d scd_internal.dimensions, view regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE oid = view);
    identity text := view;
    definition text := scd_internal.reader_sql(d, class.relnamespace, class.relname, NULL);
    had text[] := ARRAY(SELECT format('%I %s', name, c.definition) FROM scd_internal.columns(view) c);
    statement text;
    trappings text[];
BEGIN
    IF had = (ARRAY(SELECT format('%I %s', name, c.definition) FROM scd_internal.columns(d.dimension) c))[:cardinality(had)] THEN
        EXECUTE 'CREATE OR REPLACE ' || definition;
        RETURN;
    END IF;
    trappings := scd_internal.view_trappings(view, ARRAY(SELECT name FROM scd_internal.columns(d.dimension)));
    EXECUTE format('DROP VIEW %s', identity);
    EXECUTE 'CREATE ' || definition;
    EXECUTE format('ALTER VIEW %s OWNER TO %s', identity, class.relowner::regrole);
    PERFORM scd_internal.make_private(identity::regclass);
    PERFORM scd_internal.execute(trappings);
EXCEPTION WHEN dependent_objects_still_exist THEN
    GET STACKED DIAGNOSTICS statement = PG_EXCEPTION_DETAIL;
    RAISE EXCEPTION 'cannot drop or retype a column of % because other objects depend on view %', d.dimension, identity
        USING ERRCODE = 'dependent_objects_still_exist', DETAIL = statement, HINT = 'Drop those objects, and create them again afterwards.';
END
$$;
COMMENT ON FUNCTION scd_internal.refill_view IS 'gives the view of a dimension the present columns of its table';

CREATE FUNCTION scd_internal.refill_readers(d scd_internal.dimensions, only_hollow boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reader record;
BEGIN
    FOR reader IN SELECT * FROM scd_internal.readers(d) WHERE is_hollow OR NOT only_hollow LOOP
        IF reader.kind = 'FUNCTION' THEN
            EXECUTE 'CREATE OR REPLACE ' || scd_internal.reader_sql(d, reader.namespace, reader.name, reader.argument);
        ELSE
            PERFORM scd_internal.refill_view(d, reader.object);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.refill_readers IS 'writes hollow readers anew, or after a change of settings all';

CREATE FUNCTION scd_internal.follow_readers(d scd_internal.dimensions, moved boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE oid = d.dimension);
    reader record;
BEGIN
    PERFORM scd_internal.refill_readers(d, only_hollow => true);
    FOR reader IN SELECT *, scd_internal.reader_name(d.dimension, kind) AS wanted FROM scd_internal.readers(d) LOOP
        IF reader.owner <> class.relowner THEN
            EXECUTE format('ALTER %s %s OWNER TO %s', reader.kind, reader.identity, class.relowner::regrole);
        END IF;
        CONTINUE WHEN NOT moved;
        BEGIN
            IF reader.namespace <> class.relnamespace THEN
                EXECUTE format('ALTER %s %s SET SCHEMA %s', reader.kind, reader.identity, class.relnamespace::regnamespace);
            ELSIF reader.wanted <> reader.wanted::name THEN
                RAISE name_too_long USING MESSAGE = format('the name "%s" is too long', reader.wanted);
            ELSIF reader.name <> reader.wanted THEN
                EXECUTE format('ALTER %s %s RENAME TO %I', reader.kind, reader.identity, reader.wanted);
            END IF;
        EXCEPTION WHEN duplicate_table OR duplicate_function OR duplicate_object OR name_too_long THEN
            RAISE WARNING '% % keeps its name: %', lower(reader.kind), reader.identity, SQLERRM;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_readers IS 'gives the view and functions of a dimension its columns, owner, name and schema';

-- The view is left alone, since replacing it would wait for its readers.
CREATE FUNCTION scd_internal.follow_version_limit() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.execute(array_agg('CREATE OR REPLACE ' || scd_internal.reader_sql(d, namespace, name, argument)))
    FROM scd_internal.registered(NEW.dimension) d, scd_internal.readers(d) WHERE kind = 'FUNCTION' AND NOT is_hollow;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_version_limit IS 'makes the functions NAME_as_of refuse a time whose versions are gone';

CREATE TRIGGER follow_version_limit AFTER UPDATE ON scd_dimensions
    FOR EACH ROW WHEN (scd_internal.lasting_bound(NEW.keep_versions, NEW.versions_from, NEW.pruned_before)
                       IS DISTINCT FROM scd_internal.lasting_bound(OLD.keep_versions, OLD.versions_from, OLD.pruned_before))
    EXECUTE FUNCTION scd_internal.follow_version_limit();
