-- Keeping side tables beside their dimension, and like it.

-- Its index and sequence are renamed too, or they could block the move to another schema.
CREATE FUNCTION scd_internal.place_side_table(served regclass, side regclass, of_kind text, namespace regnamespace) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part record;
BEGIN
    FOR part IN
        SELECT oid::regclass, relname, relnamespace, of_kind || suffix AS kind
        FROM (SELECT side::oid, ''
              UNION ALL SELECT indexrelid, '_pkey' FROM pg_index WHERE indrelid = side AND indisprimary
              UNION ALL SELECT pg_get_serial_sequence(side::text, attname)::regclass, '_revision_seq' FROM pg_attribute WHERE (attrelid, attname) = (side, 'revision')
        ) parts(oid, suffix) JOIN pg_class USING (oid) ORDER BY suffix
    LOOP
        IF part.relname <> scd_internal.derived_name(served, part.kind, coalesce(substring(part.relname FROM '[0-9]{1,4}$')::integer, 0))
           OR part.relnamespace <> namespace AND scd_internal.name_is_taken(namespace, part.relname) THEN
            EXECUTE format('ALTER TABLE %s RENAME TO %I', part.oid, scd_internal.free_name(served, part.kind, part.relnamespace, namespace));
        END IF;
    END LOOP;
    IF part.relnamespace <> namespace THEN
        EXECUTE format('ALTER TABLE %s SET SCHEMA %s', side, namespace);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.place_side_table IS 'keeps a table of scd in a schema, and named after the table that it serves';

CREATE FUNCTION scd_internal.follow_name(d scd_internal.dimensions) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.place_side_table(d.dimension, relation, kind, scd_internal.side_namespace(d))
    FROM scd_internal.side_table_kinds(d) WHERE relation = ANY (scd_internal.verified_side_tables(d))
$$;
COMMENT ON FUNCTION scd_internal.follow_name IS 'keeps the side tables in their schema, and named after their dimension';

CREATE FUNCTION scd_internal.follow_owner_and_persistence(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = d.dimension);
    unlogged boolean := scd_internal.is_unlogged(d.dimension);
    side record;
BEGIN
    FOR side IN SELECT oid::regclass, relowner, relpersistence FROM pg_class WHERE oid = ANY (scd_internal.verified_side_tables(d) || scd_internal.verified_shard_tables(d)) LOOP
        IF unlogged <> (side.relpersistence = 'u') THEN
            EXECUTE format('ALTER TABLE %s SET %s', side.oid, CASE WHEN unlogged THEN 'UNLOGGED' ELSE 'LOGGED' END);
        END IF;
        IF side.relowner <> owner THEN
            EXECUTE format('ALTER TABLE %s OWNER TO %s', side.oid, owner);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_owner_and_persistence IS 'gives the side tables the owner of their dimension, and makes them as durable';
