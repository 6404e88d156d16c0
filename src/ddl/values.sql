-- Following DDL that changes stored values, or what their text means.

CREATE FUNCTION scd_internal.numeric_digits(type regtype, typmod integer, OUT whole integer, OUT fraction integer)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT digits, 0 FROM (VALUES ('smallint'::regtype, 5), ('integer', 10), ('bigint', 19)) integers(name, digits) WHERE name = type
    UNION ALL
    SELECT part[1]::integer - part[2]::integer, part[2]::integer
    FROM regexp_match(format_type(type, typmod), '^numeric[(](.+),(.+)[)]$') part WHERE part IS NOT NULL
$$;
COMMENT ON FUNCTION scd_internal.numeric_digits IS 'the digits that a type holds before and after the point; NULL if it has no such limit';

CREATE FUNCTION scd_internal.widens(old_type regtype, old_typmod integer, new_type regtype, new_typmod integer) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was pg_type := (SELECT t FROM pg_type t WHERE oid = old_type);
    becomes pg_type := (SELECT t FROM pg_type t WHERE oid = new_type);
    old_digits record;
    new_digits record;
BEGIN
    SELECT * INTO old_digits FROM scd_internal.numeric_digits(old_type, old_typmod);
    SELECT * INTO new_digits FROM scd_internal.numeric_digits(new_type, new_typmod);
    RETURN (CASE
        WHEN was.typtype = 'd' THEN scd_internal.widens(was.typbasetype, was.typtypmod, new_type, new_typmod)
        WHEN becomes.typtype = 'd' THEN scd_internal.widens(old_type, old_typmod, becomes.typbasetype, becomes.typtypmod)
        WHEN old_type = new_type AND new_typmod IN (-1, old_typmod) THEN true
        WHEN was.typcategory = 'A' AND becomes.typcategory = 'A' THEN scd_internal.widens(was.typelem, old_typmod, becomes.typelem, new_typmod)
        WHEN old_type = new_type AND old_type = ANY ('{varchar,bpchar,varbit,time,timetz,timestamp,timestamptz}'::regtype[])
            THEN old_typmod BETWEEN 0 AND new_typmod
        WHEN new_type = 'numeric'::regtype AND new_typmod = -1 THEN old_digits.whole IS NOT NULL
        WHEN new_type = 'numeric'::regtype OR old_type <> 'numeric'::regtype AND new_digits.whole IS NOT NULL
            THEN new_digits.whole >= old_digits.whole AND new_digits.fraction >= old_digits.fraction
        WHEN new_type = ANY ('{text,varchar}'::regtype[]) AND (old_digits.whole IS NOT NULL OR old_type = 'uuid'::regtype OR was.typtype = 'e')
            THEN new_typmod = -1
        -- Strings, network addresses and bit strings, where the bytes stay.
        ELSE new_typmod = -1 AND becomes.typcategory IN ('S', 'I', 'V')
             AND EXISTS (SELECT FROM pg_cast WHERE (castsource, casttarget, castmethod) = (was.oid, becomes.oid, 'b'))
    END) IS TRUE;
END
$$;
COMMENT ON FUNCTION scd_internal.widens IS 'whether the new type reads the text of every old value as just what a cast would give';

-- A new expression of a generated column comes without a type.
CREATE FUNCTION scd_internal.before_retype(relation regclass, column_name text, new_type regtype, new_typmod integer, only_converts boolean)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions;
    old_type regtype;
    arguments jsonb := '{}';
BEGIN
    SELECT * INTO d FROM scd_internal.side_table_holders() WHERE dimension = coalesce(pg_partition_root(relation), relation);
    SELECT type INTO old_type FROM scd_internal.columns(relation)
    WHERE name = column_name AND NOT (only_converts AND scd_internal.widens(type, typmod, new_type, new_typmod));
    IF d.dimension IS NULL OR old_type IS NULL THEN
        RETURN;
    ELSIF column_name = ANY (d.business_key) THEN
        arguments := '{"rekeyed": true}';
        PERFORM scd_internal.outdate_rejected_keys(d) WHERE NOT only_converts;
    END IF;
    IF scd_internal.type_under_domains(old_type) = 'bpchar'::regtype THEN
        arguments := arguments || jsonb_build_object('unpadded', coalesce(d.audit_pause -> 'unpadded', '[]') || to_jsonb(scd_internal.slots(d, ARRAY[column_name])));
    END IF;
    UPDATE scd_internal.unregistered SET audit_pause = audit_pause || arguments WHERE dimension = d.dimension;
    IF NOT FOUND THEN
        PERFORM scd_internal.pause_for_command(d.dimension, 'the values of a column were converted', arguments);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.before_retype IS 'pauses the audit for an ALTER COLUMN that does more than widen';

CREATE FUNCTION scd_internal.after_retype(relation regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.resume_after_command(relation);
    SELECT scd_internal.require_derived_values(scd_internal.registered(relation));
$$;
COMMENT ON FUNCTION scd_internal.after_retype IS 'finishes a conversion of values, once the marks have followed';

-- Without history, nothing else holds the value before.
CREATE FUNCTION scd_internal.require_converted_copies(relation regclass, ddl record) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.fail('0A000', format('cannot convert column "%s" of dimension %s without column "%s"', source, relation, name),
                              hint => 'It holds the previous value. Convert both in one ALTER TABLE.')
    FROM scd_internal.registered(relation) d, scd_internal.derived_columns(d.derived)
    WHERE d.scd_type = 1 AND kind = 'previous' AND name <> ALL (scd_internal.retyped_columns(ddl.command))
      AND scd_internal.conversion(ddl.command, source, '{}', relation) IS NOT NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.require_converted_copies IS 'refuses a USING clause that would leave a previous value behind';

CREATE FUNCTION scd_internal.columns_storing(stored regtype) RETURNS TABLE (dimension regclass, slots integer[], is_plain boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE container(type, arrays, is_nested) AS (
        SELECT stored::oid, 0, false
        UNION
        SELECT t.oid, arrays + (t.typelem = type)::integer, is_nested OR t.typtype NOT IN ('b', 'd')
        FROM container JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = type
        JOIN pg_type t ON t.oid = CASE classid WHEN 'pg_type'::regclass THEN objid
                                               WHEN 'pg_class'::regclass THEN (SELECT reltype FROM pg_class WHERE oid = objid) END)
    SELECT dimension, array_agg(DISTINCT (scd_internal.slots(d, ARRAY[attname::text]))[1]), arrays <= 1 AND NOT is_nested
    FROM container JOIN pg_attribute ON atttypid = type AND attnum > 0 JOIN scd_internal.side_table_holders() d ON dimension = attrelid
    WHERE attname = ANY (audit_columns) GROUP BY 1, 3 ORDER BY 1, 3
$$;
COMMENT ON FUNCTION scd_internal.columns_storing IS 'the columns of present and former dimensions that hold a type: plainly, as its domains and arrays do, or inside a range or row';

CREATE FUNCTION scd_internal.follow_type(changed regtype, labels text[] = NULL) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.log_alteration(dimension, format('type %s was changed', changed),
               jsonb_build_object('slots', slots, 'from', coalesce(labels[1], ''), 'to', CASE WHEN is_plain THEN labels[2] END))
    FROM scd_internal.columns_storing(changed);
    -- After a pause, the difference will show keys that have changed.
    UPDATE scd_internal.unregistered u SET audit_pause = audit_pause || '{"rekeyed": true}'
    FROM scd_internal.columns_storing(changed) c WHERE c.dimension = u.dimension AND slots && key_slots;
    UPDATE scd_internal.dimensions d SET audit_pause = audit_pause || '{"rekeyed": true}' FROM scd_internal.columns_storing(changed) c
    WHERE c.dimension = d.dimension AND audit_paused_at IS NOT NULL AND slots && scd_internal.slots(d, business_key);
    SELECT scd_internal.relabel_cells(d, slots, labels[1], labels[2])
    FROM scd_internal.columns_storing(changed) c JOIN scd_internal.side_table_holders() d ON d.dimension = c.dimension
    WHERE is_plain AND labels IS NOT NULL
$$;
COMMENT ON FUNCTION scd_internal.follow_type IS 'logs a renamed label, or changed fields, in each dimension that stores a type';

CREATE FUNCTION scd_internal.audit_mentions(dimension regclass, name text) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_audit_mentions';
COMMENT ON FUNCTION scd_internal.audit_mentions IS 'whether the stored changes may hold a qualified name, or one that starts with this schema and a dot';

-- A regclass value is stored as the name that its relation had.
CREATE FUNCTION scd_internal.follow_named_relation(former_name text, name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    naming record;
BEGIN
    FOR naming IN
        SELECT dimension, array_agg((scd_internal.slots(d, ARRAY[attname::text]))[1]) AS slots
        FROM scd_internal.dimensions d JOIN pg_attribute ON attrelid = dimension AND attnum > 0
        WHERE audit_from IS NOT NULL AND atttypid = ANY (ARRAY(
            SELECT oid FROM pg_type WHERE coalesce(nullif(typbasetype, 0), oid) IN ('regclass'::regtype, 'regclass[]'::regtype)))
        GROUP BY dimension ORDER BY dimension
    LOOP
        CONTINUE WHEN EXISTS (SELECT FROM scd_internal.damaged_side_tables(scd_internal.registered(naming.dimension)));
        PERFORM scd_internal.log_alteration(naming.dimension, 'a relation that its past rows name was renamed',
                                            jsonb_build_object('slots', naming.slots, 'from', former_name, 'to', name))
        WHERE scd_internal.audit_mentions(naming.dimension, former_name);
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_named_relation IS 'logs the new name of a relation in each dimension whose stored changes have the old one';

-- As definer, because the owner of a type or relation need not own the dimensions that use it.
CREATE FUNCTION scd_internal.follow_types() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ddl record;
    former record;
BEGIN
    IF NOT EXISTS (SELECT FROM scd_internal.side_table_holders()) THEN
        RETURN;
    END IF;
    FOR ddl IN SELECT classid, objid, schema_name, command FROM pg_event_trigger_ddl_commands() LOOP
        SELECT * INTO former FROM scd_internal.moved_from(ddl.command);
        IF scd_internal.changes_text_form(ddl.command) AND ddl.classid = 'pg_type'::regclass THEN
            PERFORM scd_internal.follow_type(ddl.objid, scd_internal.renamed_label(ddl.command));
        ELSIF scd_internal.changes_text_form(ddl.command) THEN
            PERFORM scd_internal.follow_type(scd_internal.row_type(member)) FROM scd_internal.partition_tree(ddl.objid);
        ELSIF ddl.classid = 'pg_namespace'::regclass THEN
            PERFORM scd_internal.follow_named_relation(quote_ident(former.schema) || '.', NULL) WHERE former.schema IS NOT NULL;
        ELSIF ddl.classid = 'pg_class'::regclass AND coalesce(former.relation, former.schema) IS NOT NULL THEN
            -- Each rename of a dimension brings a dozen of its side objects along.
            PERFORM scd_internal.follow_named_relation(
                format('%I.%I', coalesce(former.schema, ddl.schema_name), coalesce(former.relation, relname)), oid::regclass::text)
            FROM pg_class WHERE oid = ddl.objid AND NOT scd_internal.is_private(coalesce(
                (SELECT indrelid FROM pg_index WHERE indexrelid = oid),
                (SELECT refobjid FROM pg_depend WHERE (classid, objid, deptype) = (pg_class.tableoid, oid, 'i') AND relkind = 'S'), oid));
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_types IS 'logs DDL after which stored values of an enum, a row type or regclass would read differently';
