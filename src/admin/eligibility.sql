-- What a table must be like to serve as a dimension. Each refusal names the cause and the mend.

CREATE FUNCTION scd_internal.require_plain_table(relation regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE oid = relation);
BEGIN
    IF class.relkind NOT IN ('r', 'p') THEN
        RAISE EXCEPTION '% is not a table', relation USING ERRCODE = 'wrong_object_type',
            DETAIL = format('A %s cannot be a dimension.', (pg_identify_object('pg_class'::regclass, relation, 0)).type),
            HINT = 'Create a table and register that. A view or foreign table can be the source of its loads.';
    ELSIF class.relpersistence = 't' THEN
        RAISE EXCEPTION 'temporary table % cannot be a dimension', relation USING ERRCODE = 'wrong_object_type',
            HINT = 'Use a permanent or unlogged table.';
    ELSIF class.reloftype <> 0 THEN
        RAISE EXCEPTION 'typed table % cannot be a dimension', relation USING ERRCODE = 'wrong_object_type',
            HINT = format('Run ALTER TABLE %s NOT OF first.', relation);
    ELSIF class.relispartition THEN
        RAISE EXCEPTION 'a dimension cannot be a partition' USING ERRCODE = 'wrong_object_type',
            DETAIL = format('Statements on %s would change %s unnoticed.', pg_partition_root(relation), relation),
            HINT = 'Register the partitioned table instead of its partition.';
    ELSIF class.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE relation IN (inhrelid, inhparent)) THEN
        RAISE EXCEPTION 'dimension % cannot take part in table inheritance', relation USING ERRCODE = 'feature_not_supported',
            DETAIL = 'No constraint spans a parent and its children.',
            HINT = 'Use declarative partitioning, by hash or range of the business key.';
    ELSIF scd_internal.claimants(relation) <> '{}'
          OR relation IN (SELECT unnest(extconfig) FROM pg_extension WHERE extname = 'scd') THEN
        RAISE EXCEPTION '% is a table of scd, and cannot be a dimension', relation USING ERRCODE = 'wrong_object_type';
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.require_plain_table IS 'refuses views, temporary and typed tables, partitions and inheritance';

CREATE FUNCTION scd_internal.require_key_partitioning(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    culprit regclass;
BEGIN
    SELECT member INTO culprit FROM scd_internal.partition_tree(d.dimension) JOIN pg_partitioned_table ON partrelid = member
    WHERE NOT partattrs::smallint[] <@ scd_internal.column_numbers(member, d.business_key)
       OR EXISTS (SELECT FROM unnest(partattrs::smallint[], partcollation::oid[]) part(attnum, partition_collation)
                  JOIN pg_attribute USING (attnum) WHERE attrelid = member AND attcollation <> partition_collation)
       OR EXISTS (SELECT FROM unnest(partattrs::smallint[], partclass::oid[]) part(attnum, class)
                  JOIN pg_attribute USING (attnum) JOIN pg_opclass ON pg_opclass.oid = class
                  WHERE attrelid = member AND scd_internal.equality_operator(atttypid)
                        NOT IN (SELECT amopopr FROM pg_amop WHERE amopfamily = opcfamily));
    IF FOUND THEN
        RAISE EXCEPTION '% is not partitioned by the business key', culprit USING ERRCODE = 'feature_not_supported',
            DETAIL = format('It is partitioned by %s, but all versions of a key must lie in one partition.',
                            pg_get_partkeydef(culprit)),
            HINT = format('Partition it by hash or range of (%s).', scd_internal.quoted(d.business_key));
    END IF;
    PERFORM scd_internal.require_same_generation(d.dimension);
    PERFORM scd_internal.refuse_sharded(d.dimension, 'a dimension') WHERE scd_internal.has_foreign_partitions(d.dimension);
END
$$;
COMMENT ON FUNCTION scd_internal.require_key_partitioning IS 'refuses partitions that could separate the versions of a key';

CREATE FUNCTION scd_internal.require_usable_key(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key record;
BEGIN
    FOR key IN SELECT * FROM scd_internal.columns(d.dimension) WHERE name = ANY (d.business_key) LOOP
        BEGIN
            EXECUTE format('SELECT (NULL::%s).%I ORDER BY 1', scd_internal.row_type(d.dimension), key.name);
        EXCEPTION WHEN undefined_function THEN
            RAISE EXCEPTION 'column "%" cannot be part of a business key', key.name
                USING ERRCODE = 'datatype_mismatch', DETAIL = format('Values of type %s cannot be sorted.', key.type),
                      HINT = 'Use a type that a B-tree can index, such as bigint, text or uuid.';
        END;
        IF d.surrogate = 'deterministic' AND scd_internal.type_under_domains(key.type) <> ALL (
            '{smallint,integer,bigint,text,varchar,bpchar,uuid,date,timestamptz}'::regtype[])
        THEN
            RAISE EXCEPTION 'a deterministic surrogate key cannot be made from column "%" of type %', key.name, key.type
                USING ERRCODE = 'feature_not_supported',
                      HINT = 'Use integers, text, uuid, date or timestamptz, or register with surrogate => ''identity''.';
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.require_usable_key IS 'refuses a key column that a B-tree cannot index, or that a deterministic surrogate key cannot hold';

CREATE FUNCTION scd_internal.type_advice(d scd_internal.dimensions, argument text, type regtype) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%s, or register with another column as %s.', CASE
        WHEN scd_internal.is_registered(d.dimension) THEN 'Give it that type'
        WHEN argument = 'is_current'
        THEN format('Give its open and closed values, as in flag_values => %L', CASE typcategory WHEN 'N' THEN '{1,0}' ELSE '{Y,N}' END)
        WHEN argument = 'surrogate_key' THEN format('Let its default fill it with surrogate => %L', 'default')
        ELSE 'Make both period columns timestamptz, timestamp or date' END, argument)
    FROM pg_type WHERE oid = type
$$;
COMMENT ON FUNCTION scd_internal.type_advice IS 'what to do about a period, flag or surrogate column of the wrong type';

CREATE FUNCTION scd_internal.require_structural_types(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c record;
BEGIN
    FOR c IN
        SELECT * FROM scd_internal.columns(d.dimension) JOIN (VALUES
            (d.valid_from, 'valid_from', ARRAY[d.period_type::regtype]),
            (d.valid_to, 'valid_to', ARRAY[d.period_type::regtype]),
            (d.is_current, 'is_current', CASE WHEN d.flag_values IS NULL THEN '{boolean}'::regtype[] END),
            (d.surrogate_key, 'surrogate_key',
             CASE d.surrogate WHEN 'identity' THEN '{bigint,integer,smallint}' WHEN 'deterministic' THEN '{bytea}' END::regtype[])
        ) wanted(name, argument, types) USING (name)
    LOOP
        -- A column with too few digits for the grain would round two instants into one.
        IF c.type <> ALL (c.types) OR c.argument LIKE 'valid%' AND d.grain <> ALL (scd_internal.possible_grains(d)) AND c.typmod >= 0 THEN
            RAISE EXCEPTION '% column "%" of % must have type %', scd_internal.column_role(d, c.name), c.name, d.dimension, c.types[1]
                USING ERRCODE = 'datatype_mismatch', DETAIL = format('Type %s does not serve.', format_type(c.type, c.typmod)),
                      HINT = scd_internal.type_advice(d, c.argument, c.type);
        ELSIF c.is_computed THEN
            RAISE EXCEPTION '% column "%" of % must not be generated', scd_internal.column_role(d, c.name), c.name, d.dimension
                USING ERRCODE = 'invalid_table_definition',
                      HINT = format('Run ALTER TABLE %s ALTER %I DROP EXPRESSION, or register with another column as %s.',
                                    d.dimension, c.name, c.argument);
        END IF;
    END LOOP;
    PERFORM scd_internal.require_flag_values(d);
END
$$;
COMMENT ON FUNCTION scd_internal.require_structural_types IS 'refuses period, flag and surrogate columns of the wrong kind';

CREATE FUNCTION scd_internal.require_surrogate_source(d scd_internal.dimensions) RETURNS void
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('42P16', format('surrogate key column "%s" of %s has no identity and no default', name, d.dimension),
               hint => format(CASE d.surrogate WHEN 'default' THEN 'Run ALTER TABLE %s ALTER %I SET DEFAULT with a value such as gen_random_uuid().'
                              ELSE 'Run ALTER TABLE %s ALTER %I SET NOT NULL, ALTER %2$I ADD GENERATED BY DEFAULT AS IDENTITY.' END,
                              d.dimension, name))
    FROM scd_internal.columns(d.dimension)
    WHERE name = d.surrogate_key AND d.surrogate IN ('identity', 'default') AND NOT is_identity AND NOT has_default
$$;
COMMENT ON FUNCTION scd_internal.require_surrogate_source IS 'refuses an adopted surrogate key that nothing would fill';

CREATE FUNCTION scd_internal.require_sound_rows(d scd_internal.dimensions, relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    fault record;
BEGIN
    IF scd_internal.is_sharded(d.dimension) THEN
        RETURN;
    END IF;
    SELECT * INTO fault FROM scd_internal.row_problems(d, relation, errors_only => true);
    IF FOUND THEN
        RAISE EXCEPTION 'stored rows of % break the rules of a dimension: %', relation, fault.problem
            USING ERRCODE = fault.code, HINT = fault.hint,
                  DETAIL = format('Key (%s)=(%s): %s', scd_internal.quoted(d.business_key), fault.business_key, fault.detail);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.require_sound_rows IS 'refuses a dimension, or one of its partitions, in which scd_check would find an error';
