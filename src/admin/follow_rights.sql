-- Keeping histories, side tables and rejects from showing more than the tables that they serve.
--
-- pg_dump refuses a table with row security, so they have it only while the table that they serve does.
-- Grants are kept in bounds by taking back those that go too far.

-- All are made anew, since only its grantor could revoke one that was passed on.
-- As definer, because a role with a grant option can revoke too. It takes only what nobody may have, so anyone may call it.
CREATE FUNCTION scd_internal.trim_grants(relation regclass, quietly boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET scd_ddl.following_rights = on AS $$
DECLARE
    losers text;
    statements text[];
BEGIN
    SELECT string_agg(DISTINCT grantee, ', ') FILTER (WHERE is_excess),
           format('REVOKE SELECT, REFERENCES, TRIGGER ON %s FROM %s CASCADE', relation, string_agg(DISTINCT grantee, ', '))
           || array_agg(format('GRANT %s %s ON %s TO %s %s', privilege,
                               CASE WHEN is_excess OR NOT on_table THEN '(' || scd_internal.quoted(allowed) || ')' END,
                               relation, grantee, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END))
              FILTER (WHERE NOT is_excess OR allowed <> '{}' AND privilege <> 'TRIGGER')
    INTO losers, statements FROM scd_internal.judged_grants(relation);
    IF losers IS NULL THEN
        RETURN;
    END IF;
    PERFORM scd_internal.execute(statements);
    IF NOT scd_internal.is_private(relation) THEN
        RAISE WARNING 'privileges of % on history % are limited to what is granted on its live table', losers, relation
            USING ERRCODE = '01007', HINT = 'Grant SELECT on the live table to the same role, and then on the history.';
    ELSIF NOT quietly THEN
        RAISE WARNING '% cannot be read by %, since scd keeps it private', relation, losers
            USING ERRCODE = '01007',
                  HINT = 'Read it with scd_log, scd_changes or scd_rejects. Give a role that makes backups pg_read_all_data.';
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.trim_grants IS 'cuts the grants on a private table or a history down to what they may cover';

CREATE FUNCTION scd_internal.trim_in_turn(relation regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_trim_in_turn';
COMMENT ON FUNCTION scd_internal.trim_in_turn IS 'trim_grants on the latest data, once other changes to the grants on the table have ended';

CREATE FUNCTION scd_internal.follow_grants(tables regclass[], quietly boolean) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.trim_grants(relation, quietly) FROM unnest(tables) relation WHERE scd_internal.is_private(relation);
    SELECT scd_internal.trim_in_turn(member) FROM scd_internal.dimensions, scd_internal.partition_tree(dimension)
    WHERE live_table IS NOT NULL AND ARRAY[live_table, dimension, member] && tables ORDER BY member;
$$;
COMMENT ON FUNCTION scd_internal.follow_grants IS 'trims the grants on these tables, and on their histories';

-- A restrictive policy needs a permissive one beside it. "scd_open" is that, while "scd_live" is there and the user
-- has added none. It also says that the history has row security only for the live table's sake.
CREATE FUNCTION scd_internal.screen_history(live pg_class, history pg_class) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    policies text[] := scd_internal.policy_names(history.oid);
    is_borrowed boolean := 'scd_open' = ANY (policies) OR NOT history.relrowsecurity;
    stays boolean := NOT is_borrowed OR history.relrowsecurity AND NOT policies <@ '{scd_live,scd_open}';
BEGIN
    IF NOT live.relrowsecurity AND NOT policies && '{scd_live,scd_open}' THEN
        RETURN;
    END IF;
    PERFORM scd_internal.set_policy(history.oid, 'scd_live', live.relrowsecurity,
                format('AS RESTRICTIVE FOR SELECT USING (scd_internal.live_shows(%I.*))', history.relname)),
            scd_internal.set_policy(history.oid, 'scd_open', live.relrowsecurity AND is_borrowed, format(
                $policy$USING ((SELECT bool_or(polname = 'scd_live') AND count(*) FILTER (WHERE polpermissive) = 1
                                FROM pg_policy WHERE polrelid = %L::regclass))$policy$, history.oid::regclass)),
            scd_internal.set_row_security(history.oid, live.relrowsecurity OR stays,
                live.relrowsecurity AND live.relforcerowsecurity OR stays AND history.relforcerowsecurity);
END
$$;
COMMENT ON FUNCTION scd_internal.screen_history IS 'puts a history, or a partition of one, under the row security of the live table';

-- While its columns are being changed, a history tracks none, and is left alone.
CREATE FUNCTION scd_internal.follow_row_security(d scd_internal.dimensions) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.screen_history(live, history)
    FROM pg_class live, scd_internal.partition_tree(d.dimension) JOIN pg_class history ON history.oid = member
    WHERE live.oid = d.live_table AND d.live_columns <> '{}';
    SELECT scd_internal.screen_private_tables(d.dimension, scd_internal.verified_side_tables(d));
    SELECT scd_internal.trim_in_turn(d.live_table);
    SELECT scd_internal.follow_grants(d.dimension || scd_internal.side_tables(d), quietly => false);
    SELECT scd_internal.secure_fact_rejects(fact) FROM scd_internal.links JOIN pg_class ON oid = fact
    WHERE dimension = d.dimension AND pg_has_role(relowner, 'USAGE');
$$;
COMMENT ON FUNCTION scd_internal.follow_row_security IS 'brings the row security and grants of a history, of side tables and of linked facts'' rejects in line';

CREATE FUNCTION scd_internal.follow_rights(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.follow_row_security(d) FROM scd_internal.dimensions d
    WHERE coalesce(pg_partition_root(relation), relation) IN (dimension, live_table) OR relation = ANY (scd_internal.side_tables(d));
    PERFORM scd_internal.screen_private_tables(fact, ARRAY[rejects_table]), scd_internal.trim_grants(rejects_table, quietly => false)
    FROM scd_internal.fact_rejects WHERE relation IN (fact, rejects_table) AND scd_internal.holds_fact_rejects(rejects_table);
END
$$;
COMMENT ON FUNCTION scd_internal.follow_rights IS 'brings the row security and the grants of all that serves a table in line with it';

CREATE FUNCTION scd_internal.require_followed_rights(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    asked pg_class := (SELECT c FROM pg_class c WHERE oid = relation);
    policies text[] := scd_internal.policy_names(relation);
BEGIN
    PERFORM scd_internal.follow_rights(relation);
    PERFORM scd_internal.fail('55000', format('%s must keep the row security of the table that it serves', relation),
                              hint => 'Alter that table, and this one follows.')
    FROM pg_class WHERE oid = relation
      AND (relrowsecurity, relforcerowsecurity, scd_internal.policy_names(relation)) <> (asked.relrowsecurity, asked.relforcerowsecurity, policies);
END
$$;
COMMENT ON FUNCTION scd_internal.require_followed_rights IS 'follow_rights after a command that loosened row security, which is refused if that would undo it';
