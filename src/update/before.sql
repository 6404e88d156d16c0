-- An update is this file, the new tables and the transitions since its release, all SQL but the stored*.sql files, and after.sql.
--
-- This file moves the former routines out of the way, so that the current ones can have any signature. Users'
-- objects go on depending on the former ones until after.sql has defined them anew. No table of the user's changes.

DO $$
DECLARE
    name pg_catalog.name;
BEGIN
    FOR name IN
        SELECT evtname FROM pg_catalog.pg_event_trigger t
        JOIN pg_catalog.pg_depend ON (classid, objid, deptype) = (t.tableoid, t.oid, 'e')
        JOIN pg_catalog.pg_extension e ON e.oid = refobjid AND extname = 'scd'
    LOOP
        EXECUTE pg_catalog.format('DROP EVENT TRIGGER %I', name);
    END LOOP;
END
$$;

CREATE SCHEMA scd_update;

CREATE FUNCTION scd_update.execute_as_user(sql text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_execute_outside_script';
CREATE FUNCTION scd_update.replace_query(view oid, query text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_replace_query';

CREATE VIEW scd_update.members AS
    SELECT classid, objid FROM pg_catalog.pg_depend JOIN pg_catalog.pg_extension e ON (refclassid, refobjid) = (e.tableoid, e.oid)
    WHERE extname = 'scd' AND deptype = 'e';

CREATE TABLE scd_update.routines (routine oid, namespace oid, name name, owner oid, acl aclitem[], is_customised boolean);

-- NULL for what cannot be defined anew, such as an index or a trigger. Its routine is replaced in place.
CREATE FUNCTION scd_update.redefinition(class oid, object oid) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' SET extra_float_digits = 3 AS $$
    SELECT CASE WHEN rulename = '_RETURN' THEN format('SELECT scd_update.replace_query(%s, %L)', ev_class, pg_get_viewdef(ev_class))
                ELSE 'CREATE OR REPLACE' || substr(pg_get_ruledef(oid), length('CREATE ')) END
    FROM pg_rewrite WHERE (tableoid, oid) = (class, object)
    UNION ALL
    SELECT pg_get_functiondef(oid) FROM pg_proc WHERE (tableoid, oid) = (class, object) AND prokind <> 'a'
    UNION ALL
    SELECT format('ALTER POLICY %I ON %s %s %s', polname, polrelid::regclass, 'USING (' || pg_get_expr(polqual, polrelid) || ')',
                  'WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
    FROM pg_policy WHERE (tableoid, oid) = (class, object)
    UNION ALL
    SELECT format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT %s', adrelid::regclass, attname, pg_get_expr(adbin, adrelid))
    FROM pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE (d.tableoid, d.oid) = (class, object) AND attgenerated = ''
$$;

CREATE FUNCTION scd_update.clear_the_way() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'scd');
    object record;
BEGIN
    FOR object IN SELECT tgname, tgrelid::regclass FROM scd_update.members JOIN pg_trigger ON tgrelid = objid
                  WHERE classid = 'pg_class'::regclass AND ('pg_proc'::regclass::oid, tgfoid) IN (TABLE scd_update.members)
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', object.tgname, object.tgrelid);
    END LOOP;

    INSERT INTO scd_update.routines
    SELECT p.oid, pronamespace, proname, proowner, proacl, proacl IS DISTINCT FROM initprivs OR pronamespace = home
    FROM scd_update.members JOIN pg_proc p ON (p.tableoid, p.oid) = (classid, objid)
    LEFT JOIN pg_init_privs ON (classoid, objoid) = (classid, objid)
    WHERE pronamespace <> 'scd_update'::regnamespace;

    -- 1.1 moved what used a function of 1.0 onto a wrapper. Under its former name, that is printed as a call of the function.
    FOR object IN SELECT routine::regprocedure, left(name, -length('_1_0')) AS name FROM scd_update.routines WHERE name ~ '_1_0$' LOOP
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', object.routine, object.name);
        EXECUTE format('ALTER FUNCTION %s SET SCHEMA %s', object.routine, home);
    END LOOP;

    CREATE TABLE scd_update.dependents AS
    SELECT routine, scd_update.redefinition(classid, objid) AS sql
    FROM scd_update.routines JOIN pg_depend ON (refclassid, refobjid) = ('pg_proc'::regclass, routine)
    WHERE (classid, objid) NOT IN (TABLE scd_update.members)
      AND NOT EXISTS (SELECT FROM pg_rewrite r JOIN scd_update.members m ON (m.classid, m.objid) = ('pg_class'::regclass, ev_class)
                      WHERE (r.tableoid, r.oid) = (pg_depend.classid, pg_depend.objid));

    FOR object IN SELECT routine::regprocedure, 'former_' || routine AS name FROM scd_update.routines
                  WHERE routine NOT IN (SELECT routine FROM scd_update.dependents WHERE sql IS NULL)
    LOOP
        EXECUTE format('ALTER ROUTINE %s RENAME TO %I', object.routine, object.name);
        EXECUTE format('ALTER ROUTINE %s SET SCHEMA scd_update', object.routine);
    END LOOP;

    FOR object IN SELECT t.oid::regtype AS type FROM scd_update.members JOIN pg_type t ON (t.tableoid, t.oid) = (classid, objid)
                  JOIN pg_class ON pg_class.oid = typrelid AND relkind = 'c'
                  WHERE typnamespace = 'scd_internal'::regnamespace
                    AND NOT EXISTS (SELECT FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE atttypid IN (t.oid, typarray) AND c.relkind = 'r')
    LOOP
        EXECUTE format('ALTER TYPE %s SET SCHEMA scd_update', object.type);
    END LOOP;
END
$$;

SELECT scd_update.clear_the_way();
