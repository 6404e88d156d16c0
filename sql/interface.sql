-- The public interface is frozen: a change to this test's output breaks users' code.
\pset format unaligned
\pset tuples_only on
SET datestyle = 'ISO';
SET timezone = 'UTC';
SET intervalstyle = 'postgres';

CREATE TEMPORARY VIEW members AS
SELECT classid, objid, type, schema, identity FROM pg_depend, pg_identify_object(classid, objid, 0)
WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'scd');

-- Functions and procedures
SELECT format(E'%s %s(\n    %s)%s', upper(type), proname,
              regexp_replace(regexp_replace(replace(pg_get_function_arguments(oid), 'timestamp with time zone', 'timestamptz'),
                                            '::[a-z_ ]+(\[\])?|IN ', '', 'g'), '((?:[^,]+,){4}) ', E'\\1\n    ', 'g'),
              E'\n    RETURNS ' || replace(pg_get_function_result(oid), 'timestamp with time zone', 'timestamptz'))
FROM members JOIN pg_proc ON (tableoid, oid) = (classid, objid) WHERE schema = 'public' ORDER BY proname, identity COLLATE "C";

-- Tables, views and types
SELECT format(E'%s(\n    %s)', relname, string_agg(format('%s %s', attname, atttypid::regtype), E',\n    ' ORDER BY attnum))
FROM members JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid) OR (classid, objid) = ('pg_type'::regclass, reltype)
JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
WHERE schema = 'public' AND (type <> 'type' OR relkind = 'c') GROUP BY relname ORDER BY relname;

-- Every public name starts with scd_.
SELECT identity FROM members WHERE schema = 'public' AND identity !~ '^public\.scd_';

-- Every object has a comment, except the types that PostgreSQL derives from others.
SELECT count(*) > 100 FROM members;
SELECT type, identity FROM members
WHERE NOT EXISTS (SELECT FROM pg_description WHERE (classoid, objoid, objsubid) = (classid, objid, 0))
  AND NOT EXISTS (SELECT FROM pg_depend d WHERE (d.classid, d.objid, d.deptype) = (members.classid, members.objid, 'i'));

-- Whatever runs as its definer pins its search_path.
SELECT identity FROM members JOIN pg_proc ON (tableoid, oid) = (classid, objid)
WHERE prosecdef AND NOT coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false);
