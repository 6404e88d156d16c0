-- Keeping the registration of a table that dbt builds in step with its config.

CREATE FUNCTION scd_internal.dbt_options(options jsonb, valid text[]) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('22023', 'the config "scd" must be a dictionary', hint => 'For example: {audit: true}.')
    WHERE jsonb_typeof(options) <> 'object';
    SELECT scd_internal.fail('22023', format('unknown option "%s" in the config "scd"', name),
                             hint => format('Valid options are %s.', array_to_string(valid, ', ')))
    FROM jsonb_object_keys(options) name WHERE name <> ALL (valid);
    SELECT coalesce(options, '{}');
$$;
COMMENT ON FUNCTION scd_internal.dbt_options IS 'the config "scd", or 22023 if it has an option that is not valid';

-- Not pinned, because the expression is the user's. PostgreSQL records what a view reads.
CREATE FUNCTION scd_internal.dbt_columns_read(relation regclass, expression text) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    names pg_catalog.text[];
BEGIN
    EXECUTE pg_catalog.format(E'CREATE TEMPORARY VIEW scd_dbt_reader AS SELECT (%s\n) IS NULL AS test FROM %s', expression, relation);
    names := scd_internal.columns_under_view(relation, pg_catalog.to_regclass('pg_temp.scd_dbt_reader'));
    DROP VIEW pg_temp.scd_dbt_reader;
    RETURN names;
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_columns_read IS 'the columns of a table that an expression reads';

CREATE FUNCTION scd_internal.columns_under_view(relation regclass, view regclass) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT attname::text FROM pg_rewrite r
                 JOIN pg_depend ON (classid, objid, refclassid, refobjid) = (r.tableoid, r.oid, 'pg_class'::regclass, relation)
                 JOIN pg_attribute ON (attrelid, attnum) = (relation, refobjsubid)
                 WHERE ev_class = view ORDER BY attnum)
$$;
COMMENT ON FUNCTION scd_internal.columns_under_view IS 'the columns of a table that a view reads';

-- The snapshot tables of dbt have no constraints, so its own materialization expects none.
CREATE FUNCTION scd_internal.dbt_release(target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions;
BEGIN
    IF NOT scd_internal.is_registered(target) THEN
        RETURN;
    END IF;
    d := scd_internal.locked(target, readers_too => true);
    EXECUTE 'SELECT ' || scd_internal.call_sql('scd_unregister', target, '{}');
    PERFORM scd_internal.drop_exclusion_guards(d);
    PERFORM scd_internal.execute(ARRAY(
        SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', target, conname) FROM pg_constraint
        WHERE conrelid = target AND pg_get_expr(conbin, conrelid) = scd_internal.nonempty_test(d)
        UNION ALL
        SELECT format('DROP INDEX %s', indexrelid::regclass) FROM scd_internal.btrees_on(target, d.business_key || d.valid_from)
        WHERE obj_description(indexrelid, 'pg_class') = scd_internal.own_index_comment()
        UNION ALL
        SELECT format('ALTER TABLE %s ALTER %I DROP NOT NULL', target, name) FROM scd_internal.columns(target)
        WHERE name = ANY (d.business_key || d.valid_from)
          AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = target AND (indisprimary OR indisreplident) AND number = ANY (indkey))
        UNION ALL
        SELECT format('ALTER TABLE %s ALTER %I DROP DEFAULT', target, name) FROM unnest(ARRAY[d.valid_from, d.valid_to]) name
        WHERE name IS NOT NULL));
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_release IS 'makes a snapshot table a plain one again, without what its registration added';

CREATE FUNCTION scd_internal.dbt_has_audit(target regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM scd_internal.dimensions WHERE dimension = target AND audit
                   UNION ALL SELECT FROM scd_internal.unregistered WHERE dimension = target AND audit_paused_at IS NOT NULL)
$$;
COMMENT ON FUNCTION scd_internal.dbt_has_audit IS 'whether a table has an audit, also one that waits for its next registration';

-- dbt widens a column by dropping it for a copy. A key column does not allow that, and an audit would lose the column's past.
CREATE FUNCTION scd_internal.dbt_prepare_widening(target regclass, new_types jsonb, left_to_dbt boolean = false) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := (SELECT d FROM scd_internal.dimensions d WHERE dimension = target);
BEGIN
    IF scd_internal.dbt_has_audit(target) THEN
        -- To dbt, a column without a limit has 256 characters. Left to itself, it would replace that too.
        PERFORM scd_internal.execute(array_agg(format('ALTER TABLE %s ALTER %I TYPE %s', target, name, new_types ->> name)))
        FROM scd_internal.columns(target) WHERE new_types ? name AND (typmod >= 0 OR left_to_dbt);
        RETURN false;
    END IF;
    PERFORM scd_internal.dbt_release(target) WHERE new_types ?| d.business_key;
    RETURN true;
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_prepare_widening IS 'whether dbt may widen these columns; with an audit to keep, widens them in place instead';

CREATE FUNCTION scd_internal.dbt_with_side_schema(target regclass, arguments jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    usual text := (SELECT left(nspname, 59) || '_scd' FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = target);
    side_schema name := CASE WHEN arguments ? 'side_schema' THEN arguments ->> 'side_schema' ELSE usual END;
BEGIN
    IF to_regnamespace(quote_ident(side_schema)) IS NULL AND side_schema IS NOT NULL THEN
        BEGIN
            EXECUTE format('CREATE SCHEMA %I', side_schema);
        EXCEPTION WHEN unique_violation OR duplicate_schema THEN
            NULL;    -- another thread of dbt made it
        END;
    END IF;
    RETURN arguments || jsonb_build_object('side_schema', side_schema);
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_with_side_schema IS 'the arguments with a side_schema, which is created if it is missing';

CREATE FUNCTION scd_internal.dbt_changed_settings(d scd_internal.dimensions, arguments jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    defaults CONSTANT jsonb := '{"scd_type": 2, "type1_scope": "current", "valid_from": "valid_from", "valid_to": "valid_to",
        "is_current": "is_current", "initial_from": "epoch", "surrogate_key": "scd_key", "audit": true, "time_zone": "UTC",
        "inclusive_end": false}';
    wanted scd_internal.dimensions := scd_internal.requested(defaults || arguments || jsonb_build_object('dimension', d.dimension::oid));
BEGIN
    wanted.guard := coalesce(wanted.guard, d.guard);
    -- Such a column would have to come from the query, and dropping it may lose what cannot be worked out again.
    PERFORM scd_internal.fail('42710', format('column "%s" of %s is derived, but not in the config', name, d.dimension),
                hint => format('Put it back in "derived", or drop the column. If the query now gives it, first call scd_alter(%L, derived => %L).',
                               d.dimension, jsonb_build_object(name, NULL)))
    FROM jsonb_object_keys(d.derived) name WHERE NOT wanted.derived ? name;
    RETURN (SELECT coalesce(jsonb_object_agg(key, value), '{}')
            FROM (SELECT * FROM jsonb_each(scd_internal.settings(wanted)) EXCEPT SELECT * FROM jsonb_each(scd_internal.settings(d))) changed);
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_changed_settings IS 'the settings that these arguments of scd_register would give a dimension, where it has others';

-- Returns the changes that scd_alter cannot make, and then has made none.
CREATE FUNCTION scd_internal.dbt_follow_config(target regclass, arguments jsonb) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changes jsonb := scd_internal.dbt_changed_settings(scd_internal.registered(target), arguments);
    fixed text[] := ARRAY(SELECT name FROM jsonb_object_keys(changes) name WHERE NOT scd_internal.arguments_for('scd_alter', changes) ? name);
BEGIN
    IF fixed = '{}' AND changes <> '{}' THEN
        EXECUTE 'SELECT ' || scd_internal.call_sql('scd_alter', target, changes);
    END IF;
    RETURN fixed;
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_follow_config IS 'alters a dimension to fit these arguments of scd_register';

CREATE FUNCTION scd_internal.dbt_report_damage(target regclass, arguments jsonb, code text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shown CONSTANT integer := 20;
    inspection text := scd_internal.call_sql('scd_inspect', target, jsonb_strip_nulls(scd_internal.arguments_for('scd_inspect', arguments)));
    problems bigint;
    report text;
BEGIN
    EXECUTE format($query$
        SELECT count(*), string_agg(format('%%s, key (%%s): %%s', problem, business_key, detail), E'\n' ORDER BY n) FILTER (WHERE n <= $1)
        FROM (SELECT *, row_number() OVER () n FROM %s WHERE severity = 'error') problems
        $query$, inspection) INTO problems, report USING shown;
    IF problems > 0 THEN
        RAISE EXCEPTION 'the history in % is damaged: % problem(s)', target, problems
            USING ERRCODE = code, DETAIL = report,
                  HINT = format('Mend the rows, or let scd mend them with the config scd: {repair: true}. This lists them all: SELECT * FROM %s',
                                inspection);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_report_damage IS 'raises the report of scd_inspect, if it finds an error';
