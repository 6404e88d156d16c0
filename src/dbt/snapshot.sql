-- One run of a dbt snapshot. The package in dbt/ has made the table, or fitted its columns to the source.

CREATE FUNCTION scd_internal.dbt_config_of(config jsonb) RETURNS scd_internal.dbt_config
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c scd_internal.dbt_config := jsonb_populate_record(NULL::scd_internal.dbt_config, config);
BEGIN
    c.scd := scd_internal.dbt_options(c.scd,
        '{late,corrections,max_delete_fraction,max_change_fraction,max_reject_fraction,max_future,reject_when,on_error,'
        'type1,guard,audit,side_schema,repair,initial_from}');
    IF c.scd ? 'type1' AND c.strategy <> 'check' THEN
        RAISE EXCEPTION 'type1 cannot be used with the strategy "%"', c.strategy
            USING ERRCODE = 'feature_not_supported', DETAIL = 'It leaves columns out of the check strategy''s comparison.',
                  HINT = 'Use that strategy, or a model with materialized=''scd''.';
    END IF;
    RETURN c;
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_config_of IS 'what the package says of a snapshot, checked';

CREATE FUNCTION scd_internal.dbt_period_type(target regclass, c scd_internal.dbt_config) RETURNS regtype
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    types regtype[] := ARRAY(SELECT (scd_internal.value_type_in(target, (parse_ident(name))[1])).base
                             FROM unnest(ARRAY[c.dbt_valid_from, c.dbt_valid_to]) name);
BEGIN
    IF types[1] <> types[2] OR NOT types <@ '{timestamptz,timestamp,date}' THEN
        RAISE EXCEPTION 'scd cannot keep snapshot %, whose periods run from % to %', target, types[1], types[2]
            USING ERRCODE = 'datatype_mismatch', DETAIL = 'Both ends must be timestamptz, timestamp or date.',
                  HINT = 'Cast updated_at and dbt_valid_to_current to one of those, and the columns of an existing table too. '
                         'The config scd: false leaves this snapshot to dbt.';
    END IF;
    RETURN types[1];
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_period_type IS 'the type of a snapshot''s periods, or 42804';

-- dbt itself cannot name an enum or an array, and drops a type's length or precision.
CREATE FUNCTION scd_internal.dbt_fit_columns(target regclass, shape regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.dbt_add_columns(target, shape, ARRAY(SELECT name FROM scd_internal.columns(shape)), NULL)
$$;
COMMENT ON FUNCTION scd_internal.dbt_fit_columns IS 'adds the source''s new columns to a snapshot table';

-- Registration would read the table once for each.
CREATE FUNCTION scd_internal.dbt_add_constraints(target regclass, registration jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := jsonb_populate_record(NULL::scd_internal.dimensions, registration || '{"scd_type": 2}');
BEGIN
    EXECUTE format('ALTER TABLE %s %s, ADD CONSTRAINT %I CHECK %s', target,
                   (SELECT string_agg(format('ALTER %I SET NOT NULL', name), ', ') FROM unnest(d.business_key || d.valid_from) name),
                   scd_internal.free_name(target, 'period'), scd_internal.nonempty_test(d));
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_add_constraints IS 'gives a new snapshot table the constraints of a dimension, in one scan';

-- From here on nothing is pinned: the config holds the user's SQL, and runs as it would in dbt.

CREATE FUNCTION scd_internal.dbt_registration(target regclass, c scd_internal.dbt_config) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    open_end text;
BEGIN
    EXECUTE format(E'SELECT (%s\n)::%s::text', coalesce(c.dbt_valid_to_current, 'NULL'), scd_internal.dbt_period_type(target, c)) INTO open_end;
    RETURN scd_internal.dbt_with_side_schema(target, jsonb_build_object(
        'business_key', scd_internal.dbt_columns_read(target, format('ROW(%s)', array_to_string(c.unique_key, ', '))),
        'valid_from', (parse_ident(c.dbt_valid_from))[1], 'valid_to', (parse_ident(c.dbt_valid_to))[1], 'open_end', open_end,
        'is_current', NULL, 'surrogate', 'none', 'guard', 'trigger',
        -- Only a config that says so ends an audit.
        'audit', scd_internal.dbt_has_audit(target))
        || scd_internal.arguments_for('scd_register', c.scd));
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_registration IS 'the arguments of scd_register for a snapshot table';

CREATE FUNCTION scd_internal.dbt_adopt(target regclass, registration jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    valid_to text := registration ->> 'valid_to';
    was_open text := format('%I IS NULL', valid_to);
BEGIN
    IF scd_internal.is_registered(target) THEN
        IF scd_internal.dbt_follow_config(target, registration) = '{}' THEN
            RETURN;
        END IF;
        was_open := scd_internal.open_test(scd_internal.registered(target));
        PERFORM scd_internal.dbt_release(target);
    END IF;
    -- When dbt_valid_to_current changes, dbt leaves the rows that are open as they are.
    EXECUTE format('UPDATE %s SET %I = %L WHERE %s AND %2$I IS DISTINCT FROM %3$L', target, valid_to, registration ->> 'open_end', was_open);
    BEGIN
        EXECUTE 'SELECT ' || scd_internal.call_sql('scd_register', target, registration);
    EXCEPTION WHEN integrity_constraint_violation THEN
        PERFORM scd_internal.dbt_report_damage(target, registration, SQLSTATE);
        RAISE;
    END;
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_adopt IS 'registers a snapshot table, or brings its registration in line with the config';

CREATE FUNCTION scd_internal.dbt_snapshot(target regclass, query text, config jsonb, is_new boolean, OUT result scd_result)
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    c scd_internal.dbt_config := scd_internal.dbt_config_of(config);
    registration jsonb;
    d scd_internal.dimensions;
    changes regclass;
BEGIN
    PERFORM scd_internal.lock_table(target, readers_too => NOT scd_internal.is_registered(target));
    PERFORM scd_internal.fail('42939', format('column "%s" of %s has a name that scd needs', name, target),
                              hint => 'Rename it, or leave this snapshot to dbt with the config scd: false.')
    FROM scd_internal.columns(target) WHERE starts_with(name, 'scd_dbt_');
    registration := scd_internal.dbt_registration(target, c);
    -- dbt has filled a new table at full speed. Only if that will not do are its rows loaded one by one.
    IF is_new THEN
        BEGIN
            IF NOT c.scd ?| '{reject_when,max_future}' THEN
                PERFORM scd_internal.dbt_add_constraints(target, registration);
                EXECUTE 'SELECT ' || scd_internal.call_sql('scd_register', target, registration - 'repair');
                RETURN;
            END IF;
        EXCEPTION WHEN integrity_constraint_violation THEN
            NULL;
        END;
        EXECUTE format('TRUNCATE %s', target);
        -- Without a table, a strategy has nothing to compare, and need not give SQL for that.
        c.row_changed := 'true';
    END IF;
    PERFORM scd_internal.dbt_adopt(target, registration);

    d := scd_internal.registered(target);
    EXECUTE 'CREATE TEMPORARY TABLE scd_dbt_changes AS ' || scd_internal.dbt_changes_query(d, query, c);
    changes := to_regclass('pg_temp.scd_dbt_changes');
    PERFORM scd_internal.dbt_require_uncontested(d, changes);
    PERFORM scd_internal.dbt_require_whole_source(d, changes, c);
    -- Without "late", the only correction is a key that returns at the very time at which it went.
    result := scd_internal.load(target,
        jsonb_build_object('max_future', '10000 years', 'trim_text', false, 'corrections', CASE WHEN c.scd ? 'late' THEN 'skip' ELSE 'apply' END)
        || scd_internal.arguments_for('scd_apply', c.scd - 'max_delete_fraction')
        || jsonb_build_object('query', scd_internal.dbt_events_query(d, changes, c), 'effective', 'scd_dbt_start',
                              'delete_when', 'scd_dbt_is_gone', 'reject_when', scd_internal.dbt_reject_test(c), 'missing_columns', 'null'));
    PERFORM scd_internal.dbt_require_exact(d, changes, c);
    PERFORM scd_internal.dbt_require_successors(d, changes, c) WHERE result.rejected > 0;
    DROP TABLE pg_temp.scd_dbt_changes;
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_snapshot IS 'brings a dbt snapshot up to date; NULL if it is new and needed no load';
