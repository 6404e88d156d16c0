-- The end of an update: the current routines take over the owners, privileges and dependents of the former ones.

CREATE FUNCTION scd_update.set_privileges(routine regprocedure, wanted aclitem[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored pg_proc := (SELECT p FROM pg_proc p WHERE oid = routine);
BEGIN
    IF stored.proacl IS NOT DISTINCT FROM wanted THEN
        RETURN;
    END IF;
    PERFORM scd_update.execute_as_user(format('REVOKE ALL ON ROUTINE %s FROM %s CASCADE', routine, role))
    FROM aclexplode(coalesce(stored.proacl, acldefault('f', stored.proowner))),
         coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') role;
    PERFORM scd_update.execute_as_user(format('GRANT EXECUTE ON ROUTINE %s TO %s %s', routine, role,
                                              CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END))
    FROM aclexplode(coalesce(wanted, acldefault('f', stored.proowner))),
         coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') role;
END
$$;

CREATE FUNCTION scd_update.hand_over() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    former record;
    left_behind text;
BEGIN
    FOR former IN
        SELECT p.oid::regprocedure AS successor, proowner, r.* FROM scd_update.routines r
        JOIN pg_proc p ON (pronamespace, proname) = (namespace, name) WHERE (p.tableoid, p.oid) IN (TABLE scd_update.members)
    LOOP
        IF former.owner <> former.proowner THEN
            EXECUTE format('ALTER ROUTINE %s OWNER TO %s', former.successor, former.owner::regrole);
        END IF;
        PERFORM scd_update.set_privileges(former.successor, former.acl) WHERE former.is_customised;
    END LOOP;

    PERFORM scd_update.execute_as_user(sql) FROM (
        SELECT DISTINCT sql FROM scd_update.dependents JOIN pg_proc p ON p.oid = routine WHERE pronamespace = 'scd_update'::regnamespace) moved;

    -- Without CASCADE, so that nothing of the user's can go along.
    SELECT string_agg(p.oid::regprocedure::text, ', ') INTO left_behind
    FROM scd_update.routines JOIN pg_proc p ON p.oid = routine WHERE pronamespace = 'scd_update'::regnamespace;
    EXECUTE 'DROP ROUTINE ' || left_behind;
    SELECT string_agg(reltype::regtype::text, ', ') INTO left_behind FROM pg_class WHERE relnamespace = 'scd_update'::regnamespace AND relkind = 'c';
    EXECUTE 'DROP TYPE ' || left_behind;
END
$$;

SELECT scd_update.hand_over();

DROP FUNCTION scd_update.hand_over, scd_update.set_privileges, scd_update.clear_the_way, scd_update.redefinition,
    scd_update.replace_query, scd_update.execute_as_user;
DROP TABLE scd_update.routines, scd_update.dependents;
DROP VIEW scd_update.members;
DROP SCHEMA scd_update;
