-- Linking and unlinking facts.

CREATE FUNCTION scd_internal.index_link(link scd_internal.links) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns text[] := link.business_key || ARRAY(SELECT link.at FROM scd_internal.dimensions
                                                 WHERE dimension = link.dimension AND scd_type = 2 AND link.at IS NOT NULL);
BEGIN
    IF link.restate = 'always' AND NOT (scd_internal.is_indexed_by(link.fact, link.business_key) AND scd_internal.is_indexed_by(link.fact, columns)) THEN
        EXECUTE format('CREATE INDEX ON %s (%s)', link.fact, scd_internal.quoted(columns));
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.index_link IS 'builds the index by which a change of the dimension finds its facts, unless there is one';

CREATE FUNCTION scd_internal.require_own_columns(link scd_internal.links) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH links(l) AS (SELECT l FROM scd_internal.links l WHERE fact = link.fact AND key_column <> link.key_column UNION ALL SELECT link)
    SELECT scd_internal.fail('22023', format('column "%s" of %s has another use, and cannot be filled by a link', name, link.fact),
                             hint => 'Add a column for that value.')
    FROM links, unnest(scd_internal.filled_columns(l)) name GROUP BY name
    HAVING count(*) > 1 OR EXISTS (SELECT FROM links WHERE name = ANY ((l).business_key || (l).at))
        OR EXISTS (SELECT FROM scd_internal.dimensions d
                   WHERE dimension = link.fact AND (name = ANY (scd_internal.structural_columns(d)) OR derived ? name));

    WITH RECURSIVE above(relation) AS (SELECT link.dimension UNION SELECT dimension FROM scd_internal.links JOIN above ON fact = relation)
    SELECT scd_internal.fail('42P17', format('%s would follow itself through %s', link.fact, link.dimension),
                             hint => 'Join one step of the cycle by business key, with scd_valid_at.')
    FROM above WHERE relation = link.fact;
$$;
COMMENT ON FUNCTION scd_internal.require_own_columns IS 'refuses a link whose values could depend on themselves, or on another link''s';

CREATE FUNCTION scd_internal.store_link(fact regclass, key_column text, dimension regclass, business_key text[], at text,
                         missing text, early text, missing_key text, copy jsonb, restate text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link scd_internal.links := scd_internal.default_row('scd_links', NULL::scd_internal.links);
    stored scd_internal.links;
    d scd_internal.dimensions;
    culprit text;
BEGIN
    PERFORM scd_internal.require_argument('fact', fact IS NOT NULL),
            scd_internal.require_argument('key_column', key_column IS NOT NULL),
            scd_internal.require_argument('business_key', business_key IS NOT NULL),
            scd_internal.require_elements('business_key', business_key),
            scd_internal.require_owner(fact);
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = fact AND relkind IN ('r', 'p') AND relpersistence <> 't') THEN
        RAISE EXCEPTION '% is not a permanent table', fact
            USING ERRCODE = 'wrong_object_type', HINT = 'Link an ordinary or partitioned table.';
    END IF;
    -- Keeps renames, drops and other calls of this function out until commit.
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', fact);

    link.fact := fact;
    link.dimension := dimension;
    link.key_column := scd_internal.required_column(fact, key_column);
    link.business_key := ARRAY(SELECT scd_internal.required_column(fact, c) FROM unnest(business_key) c);
    link.at := CASE WHEN at IS NOT NULL THEN scd_internal.required_column(fact, at) END;
    link.missing := scd_internal.choice('missing', missing, 'null', 'error', 'infer');
    link.early := scd_internal.choice('early', early, 'first', 'missing');
    link.restate := scd_internal.choice('restate', restate, 'always', 'manual');
    IF jsonb_typeof(copy) <> 'object' OR jsonb_path_exists(copy, 'strict $.* ? (@.type() != "string")', silent => true) THEN
        RAISE EXCEPTION 'copy must be a JSON object of column names'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'For example: {"category_name": "name"}.';
    END IF;
    link.copy := (SELECT jsonb_object_agg(scd_internal.required_column(fact, key), scd_internal.required_column(dimension, value))
                  FROM jsonb_each_text(copy));
    PERFORM scd_internal.registered(dimension);
    d := scd_internal.linked_dimension(link);
    IF missing_key IS NOT NULL THEN
        EXECUTE format('SELECT %L::%s::text', missing_key, (scd_internal.value_type_in(fact, link.key_column)).name_sql)
            INTO link.missing_key;
    END IF;
    IF link.missing = 'infer' THEN
        PERFORM scd_internal.require_defaults(d);
    END IF;

    SELECT attname INTO culprit FROM pg_attribute
    WHERE attrelid = fact AND attname = ANY (link.business_key || link.at || scd_internal.filled_columns(link))
      AND (attgenerated <> '' OR attidentity = 'a');
    IF FOUND THEN
        RAISE EXCEPTION 'column "%" of % is generated and cannot be part of a link', culprit, fact
            USING ERRCODE = 'generated_always', HINT = 'Use a plain column, and compute its value in the source.';
    END IF;

    PERFORM scd_internal.require_own_columns(link);

    SELECT * INTO stored FROM scd_internal.links l WHERE l.fact = link.fact AND l.key_column = link.key_column;
    IF NOT FOUND THEN
        INSERT INTO scd_internal.links SELECT (link).*;
        PERFORM scd_internal.refuse_flow_cycle(f.name) FROM scd_internal.flows f WHERE f.target = link.fact;
        PERFORM scd_internal.locked(fact, readers_too => false), scd_internal.follow_columns(fact) WHERE scd_internal.is_registered(fact);
    ELSIF (stored.dimension, stored.business_key, stored.at, stored.missing, stored.early, stored.missing_key, stored.copy)
          IS DISTINCT FROM (link.dimension, link.business_key, link.at, link.missing, link.early, link.missing_key, link.copy) THEN
        RAISE EXCEPTION 'column "%" of % is already linked in another way', link.key_column, fact
            USING ERRCODE = 'duplicate_object', HINT = 'Call scd_unlink first; it leaves the column and its values.';
    ELSIF stored.restate <> link.restate THEN
        UPDATE scd_internal.links l SET restate = link.restate WHERE l.fact = link.fact AND l.key_column = link.key_column;
    END IF;
    IF link.restate = 'manual' OR stored.restate = 'always' THEN
        PERFORM scd_internal.index_link(link);
        RETURN false;
    END IF;
    PERFORM scd_internal.fail('42501', format('role %s, which owns %s, cannot read %s', relowner::regrole, fact, dimension),
                              'Each change of the dimension restates the table as that role.', format('Run GRANT SELECT ON %s TO %s.', dimension, relowner::regrole))
    FROM pg_class WHERE oid = fact AND NOT has_any_column_privilege(relowner, dimension, 'SELECT');
    PERFORM scd_internal.hold_dimension(dimension, from_writers => true), scd_internal.index_link(link);
    RETURN true;
END
$$;
COMMENT ON FUNCTION scd_internal.store_link IS 'the catalog''s share of scd_link; returns whether stored rows must be restated';

-- Not pinned, because restating fires the user's triggers.
CREATE FUNCTION scd_link(fact regclass, key_column text, dimension regclass, business_key text[], at text = NULL,
                         missing text = 'null', early text = 'first', missing_key text = NULL,
                         copy jsonb = NULL, restate text = 'always') RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF scd_internal.store_link(fact, key_column, dimension, business_key, at, missing, early, missing_key, copy, restate) THEN
        PERFORM scd_internal.restate_all(fact) WHERE scd_internal.has_rows(fact);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_link IS
    'declares that a column of a fact table holds the surrogate key of a dimension''s version';

CREATE FUNCTION scd_unlink(fact regclass, key_column text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    linked_column text;
BEGIN
    PERFORM scd_internal.require_argument('fact', fact IS NOT NULL),
            scd_internal.require_argument('key_column', key_column IS NOT NULL);
    linked_column := coalesce(scd_internal.column_named(fact, key_column), key_column);
    DELETE FROM scd_internal.links l WHERE l.fact = scd_unlink.fact AND l.key_column = linked_column;
    IF NOT FOUND THEN
        PERFORM scd_internal.require_owner(fact);
        RAISE EXCEPTION 'column "%" of % is not linked', key_column, fact
            USING ERRCODE = 'undefined_object', HINT = 'The table scd_links lists the links.';
    END IF;
    PERFORM scd_internal.locked(fact, readers_too => false), scd_internal.follow_columns(fact)
    FROM pg_class WHERE oid = fact AND scd_internal.is_registered(fact) AND pg_has_role(relowner, 'USAGE');
END
$$;
COMMENT ON FUNCTION scd_unlink IS 'removes a link, and leaves the column and its values';
