-- Taking up a dimension that was restored without the catalogs.
--
-- Each dimension keeps a copy of the catalog rows about it and its fact tables: its "setup". The copy lies in
-- the log, before revision 0, where no reader or prune reaches. A copied row is numbered by its hash, and
-- so is only ever added or removed.

CREATE FUNCTION scd_internal.passing_fields() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{last_run_at,last_run_rows,numbering_storage}'::text[];
COMMENT ON FUNCTION scd_internal.passing_fields IS 'the columns of a flow that each run changes, and that a setup does without';

CREATE FUNCTION scd_internal.wanted_setup(relation regclass) RETURNS TABLE (revision bigint, details jsonb)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_hash_extended(copy, 0) | (1::bigint << 63), copy
    FROM scd_internal.catalog_rows(relation || ARRAY(SELECT fact FROM scd_internal.links WHERE dimension = relation)),
         pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
         jsonb_build_object('catalog', catalog, 'schema', nspname, 'row', data - scd_internal.passing_fields()) copy
    WHERE c.oid = relation
$$;
COMMENT ON FUNCTION scd_internal.wanted_setup IS 'the setup of a dimension, as the catalogs have it now';

CREATE FUNCTION scd_internal.is_sound_side_table(side regclass, of_kind text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.is_private(side)
           AND EXISTS (SELECT FROM scd_internal.side_table_kinds(NULL) WHERE kind = of_kind AND scd_internal.has_shape(side, columns))
$$;
COMMENT ON FUNCTION scd_internal.is_sound_side_table IS 'whether a table is a side table of this kind, which no restore is still filling';

-- It touches only the rows that differ.
CREATE FUNCTION scd_internal.save_setups(about regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.as_owner(log_table, format($sql$
        WITH wanted AS (SELECT * FROM scd_internal.wanted_setup(%2$L)),
             outdated AS (DELETE FROM %1$s WHERE revision < 0 AND revision NOT IN (SELECT revision FROM wanted))
        INSERT INTO %1$s SELECT revision, '-infinity', '', 'SETUP', 0, 0, 0, 0, details FROM wanted
        WHERE revision NOT IN (SELECT revision FROM %1$s WHERE revision < 0) ON CONFLICT DO NOTHING$sql$, log_table, dimension::oid))
    FROM scd_internal.dimensions d
    WHERE dimension = ANY (about || ARRAY(SELECT dimension FROM scd_internal.links WHERE fact = ANY (about)))
      AND EXISTS (SELECT FROM pg_class WHERE oid = dimension) AND scd_internal.is_sound_side_table(log_table, 'log')
      AND format = scd_internal.stored_format()
    ORDER BY dimension;
END
$$;
COMMENT ON FUNCTION scd_internal.save_setups IS 'saves the setups of these dimensions, and of the dimensions of these fact tables';

-- As definer, since a fact table may be another role's. Restores and subscriptions bring the copies themselves.
CREATE FUNCTION scd_internal.save_changed_row() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was jsonb := to_jsonb(OLD) - scd_internal.passing_fields();
    is_now jsonb := to_jsonb(NEW) - scd_internal.passing_fields();
BEGIN
    IF was IS DISTINCT FROM is_now AND current_setting('scd_ddl.restoring', true) IS DISTINCT FROM 'on' AND NOT scd_internal.is_mirroring() THEN
        PERFORM scd_internal.save_setups(ARRAY(
            SELECT to_regclass(coalesce(is_now, was) ->> field) FROM unnest('{dimension,fact,target}'::text[]) field));
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.save_changed_row IS 'saves the setups that a changed catalog row is part of';

CREATE TRIGGER save AFTER INSERT OR UPDATE ON scd_dimensions FOR EACH ROW EXECUTE FUNCTION scd_internal.save_changed_row();
CREATE TRIGGER save AFTER INSERT OR UPDATE OR DELETE ON scd_links FOR EACH ROW EXECUTE FUNCTION scd_internal.save_changed_row();
CREATE TRIGGER save AFTER INSERT OR UPDATE OR DELETE ON scd_internal.flows FOR EACH ROW EXECUTE FUNCTION scd_internal.save_changed_row();
CREATE TRIGGER save AFTER INSERT ON scd_internal.private_options FOR EACH ROW EXECUTE FUNCTION scd_internal.save_changed_row();
CREATE TRIGGER save AFTER INSERT OR UPDATE OR DELETE ON scd_internal.fact_rejects
    FOR EACH ROW EXECUTE FUNCTION scd_internal.save_changed_row();
CREATE TRIGGER save AFTER INSERT OR UPDATE OR DELETE ON scd_internal.fact_sources
    FOR EACH ROW EXECUTE FUNCTION scd_internal.save_changed_row();
ALTER TABLE scd_internal.fact_sources ENABLE ALWAYS TRIGGER save;
ALTER TABLE scd_dimensions ENABLE ALWAYS TRIGGER save;
ALTER TABLE scd_links ENABLE ALWAYS TRIGGER save;
ALTER TABLE scd_internal.flows ENABLE ALWAYS TRIGGER save;
ALTER TABLE scd_internal.private_options ENABLE ALWAYS TRIGGER save;
ALTER TABLE scd_internal.fact_rejects ENABLE ALWAYS TRIGGER save;

-- What lay in the dimension's schema is looked for in the one that it has now, so a restored schema can be renamed first.
CREATE FUNCTION scd_internal.read_setup(relation regclass, side regclass, kind text) RETURNS TABLE (catalog text, data jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    here name := (SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = relation);
    home text;
BEGIN
    FOR catalog, home, data IN EXECUTE format(CASE kind
        WHEN 'log' THEN $sql$SELECT details ->> 'catalog', details ->> 'schema', details -> 'row' FROM %s WHERE revision < 0$sql$
        ELSE $sql$SELECT reason, data ->> 'schema', data -> 'row' FROM %s WHERE revision = -1$sql$ END, side)
    LOOP
        data := data || (
            SELECT coalesce(jsonb_object_agg(field, CASE type WHEN 'regclass[]'::regtype THEN names ELSE names -> 0 END), '{}') FROM (
                SELECT field, type, jsonb_agg(CASE WHEN starts_with(r.name, quote_ident(home) || '.')
                                                   THEN quote_ident(here) || substr(r.name, length(quote_ident(home)) + 1) ELSE r.name END)
                FROM scd_internal.catalogs() c, scd_internal.references_in(c.relation, data) r
                WHERE c.name = catalog GROUP BY field, type) mapped(field, type, names));
        IF data -> 'source_names' <> '[]' THEN
            data := jsonb_set(data, '{source_names}', (
                SELECT jsonb_agg(source || CASE source ->> 'schema' WHEN home THEN jsonb_build_object('schema', here) ELSE '{}' END)
                FROM jsonb_array_elements(data -> 'source_names') source));
        ELSIF data ->> 'side_schema' = home THEN
            data := data || jsonb_build_object('side_schema', here);
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.read_setup IS 'the catalog rows that are saved in a log, or in a rejects table of 1.1';

-- This runs as the dimension's owner, who could have written anything into the copy.
CREATE FUNCTION scd_internal.restore_setup(relation regclass, side regclass, side_kind text, leave_out boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    saved record;
    role text;
    why constant text := 'A table that it names is missing or another role''s, or its name is taken: ';
BEGIN
    IF NOT EXISTS (SELECT FROM scd_internal.read_setup(relation, side, side_kind) WHERE catalog = 'scd_dimensions'
                   AND data ->> 'dimension' = relation::text AND data ->> (side_kind || '_table') = side::text) THEN
        RETURN;
    END IF;
    FOR saved IN SELECT * FROM scd_internal.read_setup(relation, side, side_kind) ORDER BY catalog = 'flows', catalog LOOP
        -- A table of the user's under a side table's name counts as missing, as an OID without an object does.
        saved.data := saved.data || (
            SELECT coalesce(jsonb_object_agg(key, '0'::text), '{}') FROM jsonb_each_text(saved.data)
            WHERE saved.catalog = 'scd_dimensions' AND value IS NOT NULL
              AND key IN (SELECT kind || '_table' FROM scd_internal.side_table_kinds(NULL))
              AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid::regclass::text = value AND scd_internal.is_private(tgrelid)));
        role := saved.data ->> 'owner';
        IF role IS NOT NULL AND pg_has_role(CASE WHEN scd_internal.is_present('regrole', role) THEN role::regrole END, 'USAGE') IS NOT TRUE THEN
            RAISE WARNING 'flow "%" of role % now belongs to %', saved.data ->> 'name', role, current_user;
            saved.data := saved.data || jsonb_build_object('owner', scd_internal.current_role_id());
        END IF;
        CONTINUE WHEN scd_internal.restore_row(saved.catalog, saved.data);
        IF NOT EXISTS (SELECT FROM scd_internal.catalog_rows(ARRAY[to_regclass(coalesce(saved.data ->> 'fact', saved.data ->> 'target'))]) r
                       WHERE r.catalog = saved.catalog
                         AND coalesce(r.data -> 'name', r.data -> 'key_column', '0') = coalesce(saved.data -> 'name', saved.data -> 'key_column', '0'))
        THEN
            IF NOT leave_out THEN
                RAISE EXCEPTION 'a row of % in the setup of % cannot be restored', saved.catalog, relation
                    USING ERRCODE = 'object_not_in_prerequisite_state', DETAIL = why || saved.data::text,
                          HINT = 'Restore that table first, or give it to the dimension''s owner. To do without the row, call scd_reattach with leave_out => true.';
            END IF;
            RAISE WARNING 'a row of % is left out of the setup of %', saved.catalog, relation USING DETAIL = why || saved.data::text;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.restore_setup IS 'puts a saved setup back into the catalogs, if it is this dimension''s; rows that are there stand';

-- Only the setup tells whether the side tables lie in another schema.
CREATE FUNCTION scd_internal.take_up(relation regclass, leave_out boolean = false) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    side record;
BEGIN
    FOR side IN
        SELECT s.oid, kind FROM pg_class t, unnest('{log,rejects}'::text[]) kind, generate_series(0, 9) attempt, pg_class s
        WHERE t.oid = relation AND s.relname = scd_internal.derived_name(relation, kind, attempt)::name AND s.relowner = t.relowner
          AND has_schema_privilege(t.relowner, s.relnamespace, 'USAGE') AND scd_internal.is_sound_side_table(s.oid, kind)
          AND scd_internal.claimants(s.oid) = '{}'
        ORDER BY s.relnamespace <> t.relnamespace, attempt, kind
    LOOP
        EXIT WHEN scd_internal.is_registered(relation);
        PERFORM scd_internal.as_owner(relation, format('SELECT scd_internal.restore_setup(%s, %s, %L, %L)', relation::oid, side.oid, side.kind, leave_out IS TRUE));
        PERFORM scd_internal.migrate(relation) WHERE scd_internal.is_registered(relation);
    END LOOP;
    RETURN scd_internal.is_registered(relation);
END
$$;
COMMENT ON FUNCTION scd_internal.take_up IS 'restores the setup of a table if one is found, and says whether the table is then registered';

CREATE FUNCTION scd_reattach(dimension regclass, leave_out boolean = false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.lock_table(dimension, readers_too => NOT scd_internal.is_registered(dimension));
    IF NOT scd_internal.take_up(dimension, leave_out) THEN
        RAISE EXCEPTION 'no side table holds the settings of %', dimension
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  DETAIL = 'The dump lacked its side tables or their rows, or they were last written by scd 1.0.',
                  HINT = 'Call scd_register with the original arguments, and create its links and flows anew.';
    END IF;
    PERFORM scd_internal.register_again(scd_internal.registered(dimension));
END
$$;
COMMENT ON FUNCTION scd_reattach IS 'takes up a dimension that was restored with its side tables but without the catalogs, as by pg_dump -n';
