-- A dbt model with materialized='scd': a native dimension, and its query as the source of each load.

CREATE FUNCTION scd_internal.dbt_model_options(options jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.dbt_options(options, ARRAY(
        SELECT name FROM unnest((scd_internal.public_routine('scd_register')).proargnames
                                || (scd_internal.public_routine('scd_apply')).proargnames) name
        WHERE name NOT IN ('dimension', 'business_key', 'source', 'query')))
$$;
COMMENT ON FUNCTION scd_internal.dbt_model_options IS 'the config "scd" of a model, checked';

-- The other entries may be for fields or other columns. The load checks them, and the option's form.
CREATE FUNCTION scd_internal.dbt_renamed(names text[], rename jsonb) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.renamed(names, jsonb_object_agg(key, value))
    FROM jsonb_each(CASE jsonb_typeof(rename) WHEN 'object' THEN rename END) WHERE lower(key) IN (SELECT lower(unnest(names)))
$$;
COMMENT ON FUNCTION scd_internal.dbt_renamed IS 'some names of the query''s columns after the option "rename"';

-- By way of other names, so that two columns can trade theirs.
CREATE FUNCTION scd_internal.dbt_rename_columns(target regclass, rename jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.execute(array_agg(format('ALTER TABLE %s RENAME %I TO %I', target, old, new) ORDER BY step))
    FROM (SELECT array_agg(name ORDER BY number) FROM scd_internal.columns(target)) stored(names),
         unnest(names, scd_internal.dbt_renamed(names, rename)) WITH ORDINALITY r(given, wanted, n),
         LATERAL (VALUES (1, given, 'scd_dbt_' || n), (2, 'scd_dbt_' || n, wanted)) steps(step, old, new)
    WHERE given <> wanted
$$;
COMMENT ON FUNCTION scd_internal.dbt_rename_columns IS 'gives the columns of a new table the names that the option "rename" gives the query''s';

-- A document does not say which type its key should have for good.
CREATE FUNCTION scd_internal.dbt_require_key_columns(target regclass, options jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('0A000', format('cannot create %s, whose key "%s" is only a field of json_column', target, name),
               'A new table takes its columns from the query.',
               'Create the table first, with at least its key columns. The load adds the other fields.')
    FROM jsonb_array_elements_text(options -> 'business_key') name
    WHERE options ->> 'json_column' <> '' AND scd_internal.column_named(target, name) IS NULL
$$;
COMMENT ON FUNCTION scd_internal.dbt_require_key_columns IS 'refuses a new table whose key lies in documents, as with an envelope';

CREATE FUNCTION scd_internal.dbt_drop_steering_columns(target regclass, options jsonb, in_conditions text[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.execute(array_agg(format('ALTER TABLE %s DROP %I', target, name))) FROM (
        SELECT unnest(in_conditions)
        UNION
        SELECT scd_internal.required_column(target, options ->> name) FROM scd_internal.load_options() WHERE names_column AND options ->> name <> ''
        EXCEPT
        SELECT scd_internal.column_named(target, listed #>> '{}')
        FROM unnest('{business_key,type0,type1,type1_all,type2}'::text[]) list, jsonb_path_query(options -> list, 'lax $[*]') listed
    ) steering(name)
$$;
COMMENT ON FUNCTION scd_internal.dbt_drop_steering_columns IS 'drops the columns of a new table that only give the time, order or deletion of an event';

-- Not type0: its stored keys would keep their NULL for good.
CREATE FUNCTION scd_internal.dbt_lacking_columns(target regclass, options jsonb) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT listed #>> '{}'
                 FROM unnest('{$.type1[*],$.type1_all[*],$.type2[*],$.derived.*.*}'::jsonpath[]) list,
                      jsonb_path_query(options, list) listed
                 WHERE jsonb_typeof(listed) = 'string' AND scd_internal.column_named(target, listed #>> '{}') IS NULL)
$$;
COMMENT ON FUNCTION scd_internal.dbt_lacking_columns IS 'the columns that the config lists or derives others from, and that the table lacks';

CREATE FUNCTION scd_internal.dbt_add_columns(target regclass, shape regclass, wanted text[], rename jsonb) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text[] := ARRAY(SELECT name FROM scd_internal.columns(shape));
    added text[] := '{}';
    new record;
BEGIN
    FOR new IN
        SELECT name, modified_sql, collation_sql
        FROM unnest(scd_internal.dbt_renamed(names, rename)) WITH ORDINALITY r(name, n)
        JOIN pg_attribute ON (attrelid, attnum) = (shape, n), scd_internal.value_type_of(atttypid, atttypmod, attcollation)
        WHERE lower(name) IN (SELECT lower(unnest(wanted))) AND name NOT IN (SELECT name FROM scd_internal.columns(target)) ORDER BY n
    LOOP
        EXECUTE format('ALTER TABLE %s ADD %I %s %s', target, new.name, new.modified_sql, 'COLLATE ' || new.collation_sql);
        added := added || new.name;
    END LOOP;
    RETURN added;
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_add_columns IS 'adds those of the wanted columns that a view has, and returns their names';

-- Not pinned, because the query is the user's. A new table is empty, and has the columns of the query.
CREATE FUNCTION scd_internal.dbt_model(target regclass, query text, business_key jsonb, options jsonb, is_new boolean) RETURNS scd_result
LANGUAGE plpgsql AS $$
DECLARE
    registration jsonb;
    rename jsonb;
    in_conditions text[];
    lacking text[];
    added text[];
    d scd_internal.dimensions;
BEGIN
    options := scd_internal.dbt_model_options(options) || jsonb_build_object('business_key', business_key);
    registration := scd_internal.dbt_with_side_schema(target, scd_internal.arguments_for('scd_register', options));
    rename := options -> 'rename';
    IF is_new THEN
        -- Conditions use the query's names, and the other options the new ones.
        in_conditions := scd_internal.dbt_columns_read(target, coalesce(options ->> 'delete_when', 'false'));
        PERFORM scd_internal.dbt_rename_columns(target, rename);
        PERFORM scd_internal.dbt_require_key_columns(target, options);
        PERFORM scd_internal.dbt_drop_steering_columns(target, options, scd_internal.dbt_renamed(in_conditions, rename));
    END IF;
    -- The load would add these too late for the lists that name them.
    lacking := scd_internal.dbt_lacking_columns(target, options);
    IF lacking <> '{}' THEN
        EXECUTE format(E'CREATE TEMPORARY VIEW scd_dbt_source AS SELECT * FROM (%s\n) model_query', query);
        added := scd_internal.dbt_add_columns(target, to_regclass('pg_temp.scd_dbt_source'), lacking, rename);
        DROP VIEW pg_temp.scd_dbt_source;
    END IF;
    IF scd_internal.is_registered(target) THEN
        PERFORM scd_internal.fail('42710', format('%s is registered with another %s', target, array_to_string(fixed, ', ')),
                                  hint => 'Undo that change of the config, or call scd_unregister first.')
        FROM scd_internal.dbt_follow_config(target, registration) fixed WHERE fixed <> '{}';
    ELSE
        EXECUTE 'SELECT ' || scd_internal.call_sql('scd_register', target, registration);
    END IF;
    -- Without backfill, a new type 2 value in a row that is known already would be a correction.
    d := scd_internal.registered(target);
    added := ARRAY(SELECT unnest(added) INTERSECT SELECT unnest(d.type2));
    IF added <> '{}' THEN
        options := options || jsonb_build_object('backfill', to_jsonb(added) || coalesce(nullif(options -> 'backfill', 'null'), '[]'));
    END IF;
    RETURN scd_internal.load(target, '{"new_columns": "add"}' || scd_internal.arguments_for('scd_apply', options)
                                     || jsonb_build_object('query', query));
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_model IS 'registers the table of a dbt model if need be, and loads it';
