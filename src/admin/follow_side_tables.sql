-- Keeping side tables beside their dimension, and like it.

CREATE FUNCTION scd_internal.follow_name(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    namespace regnamespace := scd_internal.side_namespace(d);
    side record;
BEGIN
    FOR side IN
        SELECT kind, relation, relname, relnamespace
        FROM scd_internal.side_table_kinds(d) JOIN pg_class ON oid = relation
        WHERE relation = ANY (scd_internal.verified_side_tables(d))
    LOOP
        IF side.relname <> scd_internal.derived_name(d.dimension, side.kind, coalesce(substring(side.relname FROM '[0-9]{1,4}$')::integer, 0))
           OR side.relnamespace <> namespace AND scd_internal.name_is_taken(namespace, side.relname) THEN
            EXECUTE format('ALTER TABLE %s RENAME TO %I', side.relation, scd_internal.free_name(d.dimension, side.kind, side.relnamespace, namespace));
        END IF;
        PERFORM scd_internal.rename_attachments(d.dimension, side.relation, side.kind, namespace);
        IF side.relnamespace <> namespace THEN
            EXECUTE format('ALTER TABLE %s SET SCHEMA %s', side.relation, namespace);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_name IS 'keeps the side tables in their schema, and named after their dimension';

CREATE FUNCTION scd_internal.rename_attachments(dimension regclass, side regclass, kind text, namespace oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attachment record;
BEGIN
    FOR attachment IN
        SELECT oid::regclass AS relation, relname, relnamespace, kind || suffix AS kind
        FROM (SELECT indexrelid, '_pkey' FROM pg_index WHERE indrelid = side AND indisprimary
              UNION ALL
              SELECT pg_get_serial_sequence(side::text, 'revision')::regclass, '_revision_seq' WHERE kind = 'log'
        ) part(oid, suffix) JOIN pg_class USING (oid)
    LOOP
        IF attachment.relname <> scd_internal.derived_name(dimension, attachment.kind, 0)
           OR attachment.relnamespace <> namespace AND scd_internal.name_is_taken(namespace, attachment.relname) THEN
            EXECUTE format('ALTER TABLE %s RENAME TO %I', attachment.relation,
                           scd_internal.free_name(dimension, attachment.kind, attachment.relnamespace, namespace));
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.rename_attachments IS 'renames the index and sequence of a side table, so that they block no move to another schema';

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
