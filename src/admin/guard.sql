-- Choosing the guard against overlaps, and changing it.

CREATE FUNCTION scd_internal.install_btree_gist() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_extension WHERE extname = 'btree_gist') THEN
        RETURN true;
    ELSIF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user)
          OR NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'btree_gist') THEN
        RETURN false;
    END IF;
    EXECUTE format('CREATE EXTENSION btree_gist SCHEMA %s', (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'scd'));
    RETURN true;
EXCEPTION WHEN unique_violation THEN
    RETURN true;    -- a concurrent registration installed it
END
$$;
COMMENT ON FUNCTION scd_internal.install_btree_gist IS 'installs btree_gist if a superuser finds it missing; says whether it is there';

CREATE FUNCTION scd_internal.portable_obstacle(d scd_internal.dimensions) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- 17 and 18.4 build one, but fail to attach its partitions' indexes when a dump is restored.
    IF (SELECT relkind = 'p' FROM pg_class WHERE oid = d.dimension) AND current_setting('server_version_num')::integer < 180006 THEN
        RETURN 'On a partitioned table, scd needs PostgreSQL 18.6 for an exclusion constraint that survives a dump.';
    ELSIF NOT scd_internal.install_btree_gist() THEN
        RETURN 'For this table, an exclusion constraint needs the extension btree_gist, which is not installed.';
    END IF;
    RETURN (SELECT format('GiST cannot compare key column "%s" by the equality of its type, %s.', name, type)
            FROM scd_internal.key_operators(d)
            WHERE NOT EXISTS (SELECT FROM pg_amop JOIN pg_am ON pg_am.oid = amopmethod WHERE amname = 'gist' AND amopopr = equality)
            LIMIT 1);
END
$$;
COMMENT ON FUNCTION scd_internal.portable_obstacle IS 'why the portable guard cannot be built; NULL once everything it needs is there';

CREATE FUNCTION scd_internal.chosen_guard(d scd_internal.dimensions) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    obstacle text;
BEGIN
    IF d.scd_type = 1 OR d.guard = 'trigger' THEN
        RETURN d.guard;
    END IF;
    obstacle := CASE WHEN NOT scd_internal.takes_own_guard(d) THEN scd_internal.portable_obstacle(d) END;
    IF obstacle IS NULL THEN
        RETURN 'exclusion';
    ELSIF d.guard = 'exclusion' THEN
        RAISE EXCEPTION '% cannot be guarded by an exclusion constraint', d.dimension
            USING ERRCODE = 'feature_not_supported', DETAIL = obstacle,
                  HINT = 'Choose guard => ''trigger'', which makes the same check. scd_alter sets it for a registered table.';
    END IF;
    RAISE NOTICE '% is guarded by a trigger, not by an exclusion constraint', d.dimension USING DETAIL = obstacle;
    RETURN 'trigger';
END
$$;
COMMENT ON FUNCTION scd_internal.chosen_guard IS 'the requested guard if it can be built; for NULL, the best that can';

CREATE FUNCTION scd_internal.drop_exclusion_guards(d scd_internal.dimensions) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.execute(array_agg(format('ALTER TABLE %s DROP CONSTRAINT %I', d.dimension, guard)))
    FROM scd_internal.exclusion_guards(d) guard
$$;
COMMENT ON FUNCTION scd_internal.drop_exclusion_guards IS 'removes the exclusion guard';

-- The columns are read from the constraint, since its table may be a former dimension or a copy of one.
CREATE FUNCTION scd_internal.make_guards_portable(relation regclass = NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    guard record;
    d scd_internal.dimensions;
    obstacle text;
BEGIN
    FOR guard IN
        SELECT conrelid, conname, pg_get_indexdef(conindid, 1, false) AS span,
               ARRAY(SELECT (parse_ident(argument[1]))[1]
                     FROM regexp_matches(pg_get_indexdef(conindid, 1, false), '((?:"[^"]*")+|[[:alnum:]_]+)[,)]', 'g') argument) AS arguments
        FROM pg_constraint JOIN pg_index ON indexrelid = conindid JOIN pg_class c ON c.oid = conrelid
        WHERE conrelid = coalesce(relation, conrelid) AND relpersistence <> 't' AND indpred IS NULL AND NOT condeferrable
          AND conexclop = ARRAY['scd_internal.&&(scd_internal.span,scd_internal.span)'::regoperator::oid]
    LOOP
        SELECT guard.conrelid, 2, guard.arguments[1], guard.arguments[2], guard.arguments[3] = 'true', guard.arguments[4:]
        INTO d.dimension, d.scd_type, d.valid_from, d.valid_to, d.inclusive_end, d.business_key;
        d.period_type := scd_internal.period_type_of(d);
        CONTINUE WHEN guard.span <> scd_internal.span_sql(d);
        obstacle := scd_internal.portable_obstacle(d);
        IF obstacle IS NULL THEN
            EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I, ADD CONSTRAINT %2$I %s', d.dimension, guard.conname, scd_internal.portable_guard(d));
        ELSE
            RAISE NOTICE 'constraint "%" of % still needs the extension scd', guard.conname, d.dimension USING DETAIL = obstacle;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.make_guards_portable IS 'replaces the guard of a table, or of all, by an equivalent that needs nothing of scd';
