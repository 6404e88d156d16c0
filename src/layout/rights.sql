-- What a table's history, side tables and rejects may show: no more than the table itself.
-- admin/follow_rights.sql keeps it so, and stands aside while scd_ddl.following_rights is on.

-- The catalogs have this trigger too, but not for DELETE.
CREATE FUNCTION scd_internal.is_private(relation regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgfoid) = (relation, 'scd_internal.protect_side_table'::regproc) AND tgtype & 8 <> 0)
$$;
COMMENT ON FUNCTION scd_internal.is_private IS 'whether a table is a side table, or holds the bad rows of a fact table';

-- A foreign key or a trigger of one's own reads a table too.
CREATE FUNCTION scd_internal.reading_grants(relation regclass)
RETURNS TABLE (grantee oid, privilege text, is_grantable boolean, on_table boolean, columns text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT grantee, privilege_type, is_grantable, on_table, array_agg(attname::text ORDER BY attnum)
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid, LATERAL (VALUES (relacl, true), (attacl, false)) lists(acl, on_table), aclexplode(acl)
    WHERE c.oid = relation AND attnum > 0 AND NOT attisdropped AND grantee <> relowner AND privilege_type IN ('SELECT', 'REFERENCES', 'TRIGGER')
    GROUP BY grantee, privilege_type, is_grantable, on_table;
END
$$;
COMMENT ON FUNCTION scd_internal.reading_grants IS 'the grants by which others than the owner can read columns of a table';

-- Only grants to the role itself and to PUBLIC count, since no event trigger hears when a membership ends.
CREATE FUNCTION scd_internal.shown_columns(d scd_internal.dimensions, reader oid) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT name FROM scd_internal.columns(d.dimension) LEFT JOIN scd_internal.derived_columns(d.derived) USING (name)
        WHERE is_whole OR CASE WHEN name IN (d.valid_from, d.valid_to, d.is_current, d.surrogate_key) THEN granted @> d.business_key
                               WHEN kind IS NOT NULL AND source IS NULL THEN granted @> d.live_columns
                               ELSE coalesce(source, name) = ANY (granted) END)
    FROM (SELECT bool_or(on_table), array_agg(name) FROM scd_internal.reading_grants(d.live_table), unnest(columns) name
          WHERE privilege = 'SELECT' AND grantee IN (0, reader)) live(is_whole, granted)
$$;
COMMENT ON FUNCTION scd_internal.shown_columns IS 'the columns of a history that tell a role no more than those which it was granted on the live table';

CREATE FUNCTION scd_internal.judged_grants(relation regclass)
RETURNS TABLE (grantee text, privilege text, is_grantable boolean, on_table boolean, allowed text[], is_excess boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'), privilege, is_grantable, on_table,
           ARRAY(SELECT unnest(columns) INTERSECT SELECT unnest(shown) ORDER BY 1), NOT columns <@ shown
    FROM scd_internal.reading_grants(relation), LATERAL (
        SELECT '{}'::text[] WHERE scd_internal.is_private(relation)
        UNION ALL
        SELECT scd_internal.shown_columns(d, grantee) FROM scd_internal.dimensions d
        WHERE dimension = coalesce(pg_partition_root(relation), relation) AND live_columns <> '{}') limits(shown);
END
$$;
COMMENT ON FUNCTION scd_internal.judged_grants IS 'the reading grants on a private table or a history, each with the columns that it may cover';

CREATE FUNCTION scd_internal.policy_names(relation regclass) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT polname::text FROM pg_policy WHERE polrelid = relation ORDER BY 1)
$$;
COMMENT ON FUNCTION scd_internal.policy_names IS 'the row security policies of a table';

CREATE FUNCTION scd_internal.set_policy(relation regclass, name text, is_wanted boolean, definition text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET scd_ddl.following_rights = on AS $$
BEGIN
    IF is_wanted <> (name = ANY (scd_internal.policy_names(relation))) THEN
        EXECUTE format(CASE WHEN is_wanted THEN 'CREATE POLICY %I ON %s %s' ELSE 'DROP POLICY %I ON %s' END, name, relation, definition);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.set_policy IS 'creates or drops a policy, unless it is as wanted';

CREATE FUNCTION scd_internal.set_row_security(relation regclass, enabled boolean, forced boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET scd_ddl.following_rights = on AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE oid = relation AND (relrowsecurity, relforcerowsecurity) <> (enabled, forced)) THEN
        EXECUTE format('ALTER TABLE %s %s ROW LEVEL SECURITY, %s FORCE ROW LEVEL SECURITY', relation,
                       CASE WHEN enabled THEN 'ENABLE' ELSE 'DISABLE' END, CASE WHEN NOT forced THEN 'NO' END);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.set_row_security IS 'switches the row security of a table, unless it is as wanted';

-- The policy hides every row from just those who cannot see all of the served table. FORCE guards an owner against
-- their own queries, and they can lift it, so it is enough to know scd's routines by their search_path.
CREATE FUNCTION scd_internal.screen_private_tables(served regclass, tables regclass[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.set_policy(side, 'scd_own_work', relrowsecurity, format(
               $policy$USING ((SELECT pg_has_role(relowner, 'USAGE') AND translate(current_setting('search_path'), '"', '') = 'pg_catalog, pg_temp'
                               FROM pg_class WHERE oid = %L::regclass)) WITH CHECK (true)$policy$, side)),
           scd_internal.set_row_security(side, relrowsecurity, relforcerowsecurity)
    FROM pg_class, unnest(tables) side WHERE oid = served AND scd_internal.is_private(side)
$$;
COMMENT ON FUNCTION scd_internal.screen_private_tables IS 'gives private tables the row security of the table that they serve';
