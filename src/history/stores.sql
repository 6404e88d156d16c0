-- What SQL asks of the marks, the members and the state, and pruning them.

CREATE FUNCTION scd_internal.marks_before(d scd_internal.dimensions) RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pruned_before timestamptz;
BEGIN
    EXECUTE format('SELECT max(at) FROM %s WHERE name = ''marks_before''', d.state_table) INTO pruned_before;
    RETURN pruned_before;
END
$$;
COMMENT ON FUNCTION scd_internal.marks_before IS 'the time up to which marks were pruned, or NULL';

-- A file that was removed keeps the time of its rewind, so a flow has caught up once any of its checkpoints has none.
CREATE FUNCTION scd_internal.pending_rewind(d scd_internal.dimensions) RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    since timestamptz;
BEGIN
    EXECUTE format($sql$SELECT max(at) FROM %s WHERE starts_with(name, 'checkpoint:') GROUP BY split_part(name, chr(10), 1)
                        HAVING bool_and(isfinite(at)) ORDER BY 1 LIMIT 1$sql$, d.state_table) INTO since;
    RETURN since;
END
$$;
COMMENT ON FUNCTION scd_internal.pending_rewind IS 'the time of a rewind after which a flow has loaded nothing yet, or NULL';

-- No revision records this, or it would free nothing. So a restore leaves the limit standing. Writers must be locked out.
CREATE FUNCTION scd_internal.drop_marks_before(d scd_internal.dimensions, before timestamptz) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF before <= scd_internal.marks_before(d) THEN
        RETURN;
    END IF;
    PERFORM scd_internal.fail('55000', format('cannot prune %s past its rewind to %s', d.dimension, since),
                              'A flow has loaded nothing since, and could not bring back the forgotten rows.', 'Run or drop its flows first.')
    FROM scd_internal.pending_rewind(d) since WHERE since < before;
    EXECUTE format('DELETE FROM %s WHERE at < $1', d.marks_table) USING before;
    EXECUTE format('DELETE FROM %s WHERE (name IN (''snapshot'', ''marks_before'') OR starts_with(name, ''packed'')) AND at < $1', d.state_table)
        USING before;
    EXECUTE format('INSERT INTO %s VALUES (''marks_before'', $1)', d.state_table) USING before;
END
$$;
COMMENT ON FUNCTION scd_internal.drop_marks_before IS 'drops the marks and snapshot times from before a time, which loads may then not go behind';

CREATE FUNCTION scd_internal.renew_version_limit(state regclass, bound timestamptz) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('INSERT INTO %s SELECT unnest(''{pruned_before,marks_before}''::text[]), $1 WHERE NOT EXISTS (TABLE %1$s)', state) USING bound;
END
$$;
COMMENT ON FUNCTION scd_internal.renew_version_limit IS 'lets a state that replaces a lost one refuse the times whose versions may be gone';

-- The audit must be paused.
CREATE FUNCTION scd_internal.clear_stores(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('DELETE FROM %s; DELETE FROM %s; DELETE FROM %s', d.marks_table, d.members_table, d.state_table);
END
$$;
COMMENT ON FUNCTION scd_internal.clear_stores IS 'forgets all that is known beyond the versions, as TRUNCATE does';

CREATE FUNCTION scd_internal.drop_keyed_state(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('DELETE FROM %s WHERE starts_with(name, ''packed'') OR starts_with(name, ''scope '') OR scope <> ''{}''', d.state_table);
END
$$;
COMMENT ON FUNCTION scd_internal.drop_keyed_state IS 'forgets the packs and the times of scopes, which are of a former business key';
