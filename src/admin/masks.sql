-- The live columns whose values a history does not keep.
--
-- Exclusions and masks are names or patterns, and go on holding when their column is gone. For a
-- masked column the history has one of the same name, which says when the value last changed.

CREATE FUNCTION scd_internal.matches(name text, patterns text[]) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM unnest(patterns) pattern
        WHERE name COLLATE "default" ILIKE replace(regexp_replace(pattern COLLATE "default", E'[\\\\%_]', E'\\\\\\&', 'g'), '*', '%'))
$$;
COMMENT ON FUNCTION scd_internal.matches IS 'whether a name fits one of these, in any letter case; * stands for any characters';

CREATE FUNCTION scd_internal.matching_columns(live regclass, patterns text[]) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT name FROM scd_internal.columns(live) WHERE scd_internal.matches(name, patterns))
$$;
COMMENT ON FUNCTION scd_internal.matching_columns IS 'the columns of a table that fit these names or patterns';

CREATE FUNCTION scd_internal.generated_from(live regclass, patterns text[]) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT DISTINCT copy.name FROM scd_internal.columns(live) copy
        JOIN pg_attrdef expression ON (adrelid, adnum) = (live, copy.number)
        JOIN pg_depend ON (classid, objid, refclassid, refobjid) = (expression.tableoid, expression.oid, 'pg_class'::regclass, live)
        JOIN scd_internal.columns(live) original ON original.number = refobjsubid
        WHERE copy.is_computed AND scd_internal.matches(original.name, patterns) AND NOT scd_internal.matches(copy.name, patterns))
$$;
COMMENT ON FUNCTION scd_internal.generated_from IS 'the other columns of a table that are generated from one that fits these names or patterns';

CREATE FUNCTION scd_internal.require_matches(argument text, given text[], tables regclass[], place text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('42703', format('%s has no column "%s" to %s', place, name, argument),
                             'If it is misspelt or was renamed, its values would be recorded.',
                             format('Correct the argument "%s". For a column that is still to come, give a pattern such as "%s*".', argument, name))
    FROM unnest(given) name
    WHERE strpos(name, '*') = 0 AND NOT EXISTS (SELECT FROM unnest(tables) live WHERE scd_internal.matching_columns(live, ARRAY[name]) <> '{}')
$$;
COMMENT ON FUNCTION scd_internal.require_matches IS 'refuses a plain name that none of these tables has';

-- While a table is not tracked, nothing follows its renames, so the stored names are checked again.
CREATE FUNCTION scd_internal.column_patterns(live regclass, argument text, given text[], stored text[], of_schema text[]) RETURNS text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.require_elements(argument, given);
    SELECT scd_internal.require_matches(argument, ARRAY(
        SELECT unnest(coalesce(given, stored))
        EXCEPT SELECT unnest(stored || of_schema) WHERE of_schema IS NOT NULL OR scd_internal.history_of(live) IS NOT NULL), ARRAY[live], live::text);
    SELECT ARRAY(SELECT name FROM unnest(coalesce(given, stored) || of_schema) WITH ORDINALITY listed(name, n) GROUP BY name ORDER BY min(n));
$$;
COMMENT ON FUNCTION scd_internal.column_patterns IS 'the argument "exclude" or "mask" of scd_track or else the stored list, checked, and with that of the schema';

CREATE FUNCTION scd_internal.erase_column(history regclass, secret text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(history);
    holder text;
BEGIN
    FOR holder IN SELECT secret WHERE secret <> ALL (d.live_columns || d.live_masked) AND secret = ANY (d.type1 || d.type1_all || d.type2)
                  UNION ALL SELECT scd_internal.former_columns(d, secret)
    LOOP
        EXECUTE 'CALL ' || scd_internal.call_sql('scd_redact', history,
                                                 jsonb_build_object('business_key', NULL, 'changes', jsonb_build_object(holder, NULL)));
        EXECUTE format('ALTER TABLE %s %s', history,
                       (SELECT string_agg(format('DROP %I', name), ', ') FROM scd_internal.with_copies(history, holder) name));
        RAISE NOTICE 'the past values of column "%" are erased from history %', holder, history;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.erase_column IS 'drops a column that is no longer tracked, and takes its values out of the audit';

CREATE FUNCTION scd_internal.follow_live_definition(d scd_internal.dimensions, rewritten boolean, adopts boolean, renamed text[] = '{}',
                                                    withdrawn text[] = '{}') RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    copies text[] := scd_internal.generated_from(d.live_table, d.live_excluded || d.live_masks);
    masked text[] := ARRAY(SELECT name FROM scd_internal.trackable_columns(d.live_table)
                           WHERE scd_internal.matches(name, d.live_masks) AND NOT scd_internal.matches(name, d.live_excluded));
    unmasked text[] := ARRAY(SELECT unnest(d.live_masked) EXCEPT SELECT unnest(masked));
    added text[];
    secret text;
BEGIN
    PERFORM scd_internal.require_recorded_key(d.business_key, scd_internal.matching_columns(d.live_table, d.live_excluded || d.live_masks || copies));
    IF copies || unmasked <> '{}' THEN
        UPDATE scd_internal.dimensions
        SET live_excluded = live_excluded || copies, live_masked = ARRAY(SELECT unnest(live_masked) INTERSECT SELECT unnest(masked))
        WHERE dimension = d.dimension RETURNING * INTO d;
        PERFORM scd_internal.make_way(d.dimension, name) FROM unnest(unmasked) name WHERE scd_internal.column_named(d.live_table, name) = name;
    END IF;
    added := scd_internal.follow_live_columns(scd_internal.registered(d.dimension), rewritten, adopts);

    -- Keeping the past could leak it, and erasing it unasked could lose it. But a column that is renamed to an
    -- excluded name has held the secret all along.
    FOR secret IN SELECT unnest(withdrawn) UNION SELECT name FROM unnest(d.live_columns) name WHERE scd_internal.matches(name, d.live_excluded) LOOP
        IF secret <> ALL (renamed || scd_internal.generated_from(d.live_table, d.live_masks)) AND NOT scd_internal.matches(secret, d.live_masks) THEN
            RAISE EXCEPTION 'cannot exclude column "%", which history % has recorded', secret, d.dimension
                USING ERRCODE = 'object_not_in_prerequisite_state',
                      HINT = 'To erase its past, name it in "mask" too. To keep that, call scd_untrack and rename the history''s column first.';
        END IF;
        PERFORM scd_internal.erase_column(d.dimension, secret);
    END LOOP;
    FOR secret IN SELECT name FROM unnest(masked) name WHERE name <> ALL (d.live_masked) LOOP
        PERFORM scd_internal.lock_table(d.dimension, readers_too => true);
        PERFORM scd_internal.erase_column(d.dimension, secret);
        PERFORM scd_internal.make_way(d.dimension, secret);
        EXECUTE format('ALTER TABLE %s ADD %I timestamptz', d.dimension, secret);
        UPDATE scd_internal.dimensions
        SET live_masked = live_masked || secret, type1 = array_remove(type1, secret), type2 = array_remove(type2, secret) || secret
        WHERE dimension = d.dimension;
    END LOOP;
    RETURN added;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_live_definition IS 'follow_live_columns, with the exclusions and masks; "withdrawn" are newly excluded columns of the history';

CREATE FUNCTION scd_internal.require_recorded_key(key text[], unrecorded text[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('22023', 'a column of the key cannot be excluded or masked', format('The key is (%s).', scd_internal.quoted(key)))
    WHERE key && unrecorded
$$;
COMMENT ON FUNCTION scd_internal.require_recorded_key IS 'refuses to leave out a part of the key';
