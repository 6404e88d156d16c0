-- Protecting links, and checking that one fits its dimension.

CREATE FUNCTION scd_internal.links_changed(relation regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_links_changed';
COMMENT ON FUNCTION scd_internal.links_changed IS 'makes every session read the links again';

CREATE FUNCTION scd_internal.hold_dimension(dimension regclass, from_writers boolean = false) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_hold_dimension';
COMMENT ON FUNCTION scd_internal.hold_dimension IS 'waits for the changes of a dimension that restate facts, or for all, and keeps them out until commit';

CREATE FUNCTION scd_internal.filled_columns(link scd_internal.links) RETURNS text[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT link.key_column || ARRAY(SELECT jsonb_object_keys(link.copy))
$$;
COMMENT ON FUNCTION scd_internal.filled_columns IS 'the key column of a link, and those that it copies into';

CREATE FUNCTION scd_internal.linked_columns(relation regclass) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT unnest(scd_internal.filled_columns(l)) FROM scd_internal.links l WHERE fact = relation)
$$;
COMMENT ON FUNCTION scd_internal.linked_columns IS 'the columns that the links of a table fill, which take no value from a source';

CREATE FUNCTION scd_internal.link_roles(relation regclass) RETURNS TABLE (role text, name text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT 'copied', value FROM scd_internal.links LEFT JOIN jsonb_each_text(copy) ON true WHERE dimension = relation
    UNION ALL
    SELECT 'input', unnest(business_key || at) FROM scd_internal.links WHERE fact = relation;
    IF FOUND THEN
        RETURN QUERY SELECT 'output', c.name COLLATE "default" FROM scd_internal.columns(relation) c
        WHERE c.name = ANY (scd_internal.linked_columns(relation)) ORDER BY number;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.link_roles IS 'the columns of a dimension that links to it copy, and that its own look up and fill';

-- A link can make its dimension's changes fail, as a foreign key can, and so needs the same privilege.
CREATE FUNCTION scd_internal.protect_links() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changed text[] := ARRAY(SELECT key FROM jsonb_each(to_jsonb(NEW)) WHERE value IS DISTINCT FROM to_jsonb(OLD) -> key);
BEGIN
    IF changed <> '{}' OR NOT EXISTS (SELECT FROM pg_class WHERE oid = OLD.dimension AND pg_has_role(relowner, 'USAGE')) THEN
        PERFORM scd_internal.require_owner(oid) FROM pg_class WHERE oid = OLD.fact;
        PERFORM scd_internal.require_owner(NEW.fact);
    END IF;
    IF TG_OP = 'UPDATE' AND changed <@ '{restated_revision,restated_at}' THEN
        RETURN NEW;
    ELSIF NOT (changed = '{restate}' AND NEW.restate = 'manual' OR has_any_column_privilege(NEW.dimension, 'REFERENCES')) THEN
        RAISE EXCEPTION 'permission denied to link % to %', NEW.fact, NEW.dimension USING ERRCODE = 'insufficient_privilege',
            HINT = format('Its owner can run GRANT REFERENCES ON %s TO %I.', NEW.dimension, current_user);
    END IF;
    PERFORM scd_internal.links_changed(relation) FROM unnest(ARRAY[OLD.dimension, OLD.fact, NEW.dimension, NEW.fact]) relation;
    RETURN coalesce(NEW, OLD);
END
$$;
COMMENT ON FUNCTION scd_internal.protect_links IS 'lets only the owner of a fact table change its links, and that of a dimension remove or restate them';

CREATE TRIGGER protect BEFORE INSERT OR UPDATE OR DELETE ON scd_links
    FOR EACH ROW EXECUTE FUNCTION scd_internal.protect_links();

-- Runs at every use too: column types can change, and a dimension can be registered anew.
CREATE FUNCTION scd_internal.linked_dimension(link scd_internal.links) RETURNS scd_internal.dimensions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(link.dimension);
    ours scd_internal.value_type;
    theirs scd_internal.value_type;
    child scd_internal.dimensions;
    copied record;
BEGIN
    PERFORM scd_internal.require_placed_alike(link, d) WHERE to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL;
    PERFORM scd_internal.require_unsharded(link.dimension, 'inferring a member') WHERE link.missing = 'infer';
    SELECT * INTO child FROM scd_internal.dimensions WHERE dimension = link.fact;
    IF FOUND AND (child.live_table IS NOT NULL OR scd_internal.is_sharded(link.fact) OR scd_internal.is_sharded(link.dimension)) THEN
        RAISE EXCEPTION 'dimension % cannot be linked to %', link.fact, link.dimension
            USING ERRCODE = 'feature_not_supported', DETAIL = 'The history of a tracked table follows only that table, and shards follow nothing.',
                  HINT = 'Join the two by business key, with scd_valid_at.';
    ELSIF FOUND AND link.missing = 'infer' THEN
        RAISE EXCEPTION 'missing => ''infer'' cannot be used for %, which is a dimension itself', link.fact
            USING ERRCODE = 'feature_not_supported', HINT = 'Give the link a missing_key. Its rows get their version as soon as that comes.';
    ELSIF child.scd_type = 2 AND link.at IS NOT NULL THEN
        RAISE EXCEPTION 'the link of %, which has history, takes no "at"', link.fact
            USING ERRCODE = 'invalid_parameter_value', DETAIL = 'At every time it holds the version of that time.',
                  HINT = 'Leave out "at", or register the table with scd_type => 1.';
    ELSIF NOT (link.business_key || coalesce(link.at, link.business_key[1]))
              <@ (child.business_key || CASE child.scd_type WHEN 2 THEN child.type2 ELSE child.type1 END) THEN
        RAISE EXCEPTION 'the link of column "%" of % must look up key or type % columns', link.key_column, link.fact, child.scd_type
            USING ERRCODE = 'feature_not_supported', HINT = format('Give the columns that role with scd_alter(..., type%s => ...).', child.scd_type);
    ELSIF d.surrogate = 'none' THEN
        RAISE EXCEPTION 'dimension % has no surrogate key to link to', link.dimension
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Register it with surrogate => ''identity'', or join on its business key without a link.';
    ELSIF link.missing = 'infer' AND d.surrogate = 'deterministic' AND d.scd_type = 2 THEN
        RAISE EXCEPTION 'missing => ''infer'' cannot be used with the deterministic surrogate key of %', link.dimension
            USING ERRCODE = 'feature_not_supported',
                  DETAIL = 'That key depends on the time of the first observation, so a member could not keep it.',
                  HINT = 'Give the link a missing_key instead.';
    ELSIF link.missing = 'infer' AND d.live_table IS NOT NULL THEN
        RAISE EXCEPTION 'missing => ''infer'' cannot be used with %, which is the history of %', link.dimension, d.live_table
            USING ERRCODE = 'feature_not_supported', DETAIL = 'Its open versions are the rows of that table.',
                  HINT = 'Link with missing => ''null'', and restate when the row has come.';
    ELSIF cardinality(link.business_key) <> cardinality(d.business_key) THEN
        RAISE EXCEPTION 'business key (%) does not match that of %, which is (%)',
                coalesce(scd_internal.quoted(link.business_key), ''), link.dimension,
                scd_internal.quoted(d.business_key)
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Name one column of the fact table for each, in that order.';
    END IF;

    ours := scd_internal.value_type_in(link.fact, link.key_column);
    theirs := scd_internal.value_type_in(link.dimension, d.surrogate_key);
    IF NOT scd_internal.compare_alike(ours.base, theirs.base) THEN
        RAISE EXCEPTION 'column "%" of % is of type %, but the surrogate key of % is of type %',
                link.key_column, link.fact, ours.base, link.dimension, theirs.base
            USING ERRCODE = 'datatype_mismatch', HINT = format('Give the column the type %s.', theirs.base);
    END IF;

    FOR i IN 1 .. cardinality(d.business_key) LOOP
        ours := scd_internal.value_type_in(link.fact, link.business_key[i]);
        theirs := scd_internal.value_type_in(link.dimension, d.business_key[i]);
        IF NOT (scd_internal.compare_alike(ours.base, theirs.base) OR (ours.category = 'S' AND theirs.category = 'S')
                OR (scd_internal.compare_alike(ours.base, 'bigint') AND theirs.base = 'numeric'::regtype)) THEN
            RAISE EXCEPTION 'column "%" of % is of type %, but key column "%" of % is of type %',
                    link.business_key[i], link.fact, ours.base, d.business_key[i], link.dimension, theirs.base
                USING ERRCODE = 'datatype_mismatch',
                      HINT = format('Give the fact''s column the type %s; loads convert their source to it.',
                                    theirs.base);
        END IF;
    END LOOP;

    FOR copied IN SELECT * FROM jsonb_each_text(link.copy) LOOP
        ours := scd_internal.value_type_in(link.fact, copied.key);
        theirs := scd_internal.value_type_in(link.dimension, copied.value);
        IF (SELECT count(DISTINCT atttypid) > 1 FROM pg_attribute
            WHERE (attrelid, attname) IN ((link.fact, copied.key), (link.dimension, copied.value)))
           OR ours.modified_sql NOT IN (ours.name_sql, theirs.modified_sql) THEN
            RAISE EXCEPTION 'column "%" of % is not of the type of column "%" of %, which it copies', copied.key, link.fact, copied.value, link.dimension
                USING ERRCODE = 'datatype_mismatch', HINT = 'Give both columns one type.';
        END IF;
    END LOOP;

    ours := scd_internal.value_type_in(link.fact, link.at);
    IF ours.base <> ALL ('{timestamptz,timestamp,date,integer,bigint}'::regtype[]) THEN
        RAISE EXCEPTION 'column "%" of % is of type %, which is not a point in time', link.at, link.fact, ours.base
            USING ERRCODE = 'datatype_mismatch', HINT = 'Use a timestamptz, timestamp or date column, or an integer such as 20240229.';
    END IF;
    RETURN d;
END
$$;
COMMENT ON FUNCTION scd_internal.linked_dimension IS 'the dimension of a link, after checking that the two fit';
