-- How the catalogs travel in a dump.
--
-- One regclass value that names a table which the dump left out would fail the COPY of its whole catalog.
-- So pg_dump is told to read each catalog as empty, and the empty table scd_dump as all their rows in
-- JSON. On the way back, its trigger puts each row where it belongs.

CREATE FUNCTION scd_internal.catalogs() RETURNS TABLE (name text, relation regclass)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    SELECT relname::text, c.oid::regclass FROM pg_extension, unnest(extconfig, extcondition) dumped(oid, condition) JOIN pg_class c USING (oid)
    WHERE extname = 'scd' AND condition = 'WHERE false' ORDER BY relname
$$;
COMMENT ON FUNCTION scd_internal.catalogs IS 'the tables that hold the configuration';

-- Each row is about one table: a fact table, the target of a flow, or else a dimension.
-- Digests grow with every load, so only a whole dump has them, in up to 64 rows for each table.
CREATE FUNCTION scd_internal.catalog_rows(about regclass[] = NULL) RETURNS TABLE (catalog text, data jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET intervalstyle = 'iso_8601'
SET quote_all_identifiers = off SET row_security = on AS $$
BEGIN
    RETURN QUERY EXECUTE (
        SELECT string_agg(format('SELECT %L::text, to_jsonb(%s) FROM %s r WHERE $1 IS NULL OR %I = ANY ($1)', name,
                                 CASE name WHEN 'flows' THEN 'scd_internal.with_private_options(r.*)' ELSE 'r.*' END, relation,
                                 (SELECT attname FROM pg_attribute WHERE attrelid = relation AND attname IN ('fact', 'target', 'dimension')
                                  ORDER BY attname = 'dimension' LIMIT 1)), ' UNION ALL ')
        FROM scd_internal.catalogs()) USING about;
    RETURN QUERY SELECT 'fact_digests', jsonb_build_object('fact', fact, 'digests', array_agg(digest ORDER BY digest))
    FROM scd_internal.fact_digests WHERE about IS NULL GROUP BY fact, digest >> 58;
END
$$;
COMMENT ON FUNCTION scd_internal.catalog_rows IS 'the catalog rows about some tables, or all, with names in place of OIDs';

-- An OID without an object is printed as a number, which could be another object's here.
CREATE FUNCTION scd_internal.is_present(type regtype, name text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN name ~ '^[0-9]+$' THEN false WHEN type = 'regrole'::regtype THEN to_regrole(name) IS NOT NULL
                ELSE to_regclass(name) IS NOT NULL END
$$;
COMMENT ON FUNCTION scd_internal.is_present IS 'whether a role or relation of this name exists';

CREATE FUNCTION scd_internal.references_in(catalog regclass, data jsonb)
RETURNS TABLE (field text, type regtype, is_required boolean, name text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT c.name, c.type, not_null AND c.type <> 'regclass[]'::regtype, element #>> '{}'
    FROM scd_internal.columns(catalog) c, jsonb_path_query(data -> c.name, 'lax $[*] ? (@ != null)') element
    WHERE c.type = ANY ('{regclass,regclass[],regrole}'::regtype[])
$$;
COMMENT ON FUNCTION scd_internal.references_in IS 'the relations and roles that a catalog row names';

-- With the caller's rights. A row is left out with the table that it is about; lesser losses leave a hole in it.
CREATE FUNCTION scd_internal.restore_row(catalog text, data jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET scd_ddl.restoring = on SET row_security = on AS $$
DECLARE
    relation regclass := (SELECT c.relation FROM scd_internal.catalogs() c WHERE name = catalog);
    lost record;
    inserted bigint;
BEGIN
    IF catalog = 'fact_digests' THEN
        INSERT INTO scd_internal.fact_digests SELECT to_regclass(data ->> 'fact'), jsonb_array_elements_text(data -> 'digests')::bigint
        WHERE scd_internal.is_present('regclass', data ->> 'fact') ON CONFLICT DO NOTHING;
        RETURN FOUND;
    ELSIF relation IS NULL THEN
        RAISE EXCEPTION 'this version of scd has no catalog "%"', catalog USING ERRCODE = 'undefined_table';
    END IF;
    -- Without its role, a flow belongs to whom its target does, like all else in a dump without owners.
    IF catalog = 'flows' AND data ->> 'owner' !~ '^[0-9]+$' AND NOT scd_internal.is_present('regrole', data ->> 'owner') THEN
        data := data || coalesce((SELECT jsonb_build_object('owner', relowner::regrole) FROM pg_class WHERE oid = to_regclass(data ->> 'target')), '{}');
    END IF;
    FOR lost IN SELECT * FROM scd_internal.references_in(relation, data) WHERE NOT scd_internal.is_present(type, name)
                ORDER BY is_required DESC, type = 'regrole'::regtype
    LOOP
        IF lost.is_required THEN
            RETURN false;
        END IF;
        data := data || jsonb_build_object(lost.field, CASE WHEN lost.type = 'regclass[]'::regtype THEN (data -> lost.field) - lost.name END)
                     || CASE lost.field WHEN 'live_table' THEN '{"live_columns": []}' WHEN 'live_partitions' THEN '{}'
                        ELSE '{"audit_from": null, "audit_from_at": null, "audit_pause": null, "audit_paused_at": null,
                               "audit_from_reason": "it was restored only in part"}' END::jsonb;
    END LOOP;
    EXECUTE format('INSERT INTO %s SELECT * FROM jsonb_populate_record(scd_internal.default_row($1, NULL::%1$s), $2) ON CONFLICT DO NOTHING',
                   relation) USING catalog::name, data;
    GET DIAGNOSTICS inserted = ROW_COUNT;
    RETURN inserted > 0;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE WARNING 'a row of % is not restored: %', coalesce(relation::text, catalog), SQLERRM USING DETAIL = data;
    RETURN false;
END
$$;
COMMENT ON FUNCTION scd_internal.restore_row IS 'puts a row from catalog_rows into its catalog, and says whether it did';

CREATE FUNCTION scd_internal.restore_dumped_row() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.restore_row(NEW.catalog, NEW.data);
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.restore_dumped_row IS 'sends a row for scd_dump to its catalog instead';

CREATE TRIGGER restore BEFORE INSERT ON scd_dump FOR EACH ROW EXECUTE FUNCTION scd_internal.restore_dumped_row();
ALTER TABLE scd_dump ENABLE ALWAYS TRIGGER restore;
