-- An erasure on the shards; see sharded.c.

-- A cell stays if any shard has a version in it. Where the shards disagree, they start again, and are told.
CREATE FUNCTION scd_internal.erase_on_shards(relation regclass, statement text, settings jsonb, revision bigint, place integer) RETURNS SETOF jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answers jsonb[];
    held jsonb;
BEGIN
    BEGIN
        answers := ARRAY(SELECT scd_internal.write_shards(relation, statement, settings, revision, place));
        SELECT jsonb_object_agg('holds ' || cell, 1) INTO held
        FROM (SELECT a ->> 'cell' FROM unnest(answers) a WHERE a ? 'cell' GROUP BY 1 HAVING count(DISTINCT a -> 'goes') > 1) disputed(cell);
        PERFORM scd_internal.fail('SC001', 'the shards disagree') WHERE held IS NOT NULL;
    EXCEPTION WHEN SQLSTATE 'SC001' THEN
        answers := ARRAY(SELECT scd_internal.write_shards(relation, statement, settings, revision, place, held));
    END;
    RETURN QUERY SELECT unnest(answers);
END
$$;
COMMENT ON FUNCTION scd_internal.erase_on_shards IS 'write_shards for an erasure';
