-- Migrations of a tracked table need no step for its history.
\set SHOW_CONTEXT never
\pset tuples_only on
\pset format unaligned
SET client_min_messages = warning;
CREATE SCHEMA track_ddl;
SET search_path = track_ddl, public;
CREATE FUNCTION show(history regclass) RETURNS SETOF text LANGUAGE plpgsql AS $$ BEGIN
    RETURN QUERY EXECUTE format($q$SELECT (to_jsonb(h) - '{valid_from,valid_to,is_current,scd_key,opened_by,closed_by}'::text[])::text
        || CASE WHEN is_current THEN ' open' ELSE '' END FROM %s h ORDER BY scd_key$q$, history);
    RETURN QUERY SELECT concat_ws(' ', problem, business_key, detail) FROM scd_check(history) WHERE severity <> 'info';
END $$;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN code AS varchar(3) NOT NULL;
CREATE TABLE live (k int PRIMARY KEY, n text, m mood, c code, secret text);
INSERT INTO live VALUES (1, 'none', 'sad', 'abc', 's');
SELECT scd_track('live', 'h', exclude => '{secret}', options => '{"audit": false}');
UPDATE live SET n = '7';

-- New columns make no version. A constant default reaches every version, any other the open ones.
ALTER TABLE live ADD plain int, ADD tags text[] NOT NULL DEFAULT '{a,"b c"}';
ALTER TABLE live ADD twice int GENERATED ALWAYS AS (2 * k) STORED;
ALTER TABLE live RENAME k TO id;
ALTER TABLE live RENAME secret TO hidden;
SELECT show('h');

-- Types follow where the past fits. Where USING does more than cast, the past is kept apart.
ALTER TABLE live DROP twice;
ALTER TABLE live ALTER id TYPE bigint, ALTER c TYPE text;
ALTER TABLE live ALTER n TYPE int USING n::int;
ALTER TABLE live ALTER n TYPE numeric USING n * 100;
SELECT show('h');
CREATE TYPE temper AS ENUM ('sad', 'mad');
ALTER TABLE live ALTER m TYPE temper USING m::text::temper;
DROP TYPE mood;
DROP DOMAIN code;

-- A dropped column's past stays, and does not hold on to its type. Its loss is no change.
ALTER TABLE live DROP m, DROP tags, DROP plain;
DROP TYPE temper;
UPDATE live SET hidden = 't';
ALTER TABLE live ADD m boolean;
UPDATE live SET m = true;
SELECT show('h');

-- What would part the two is refused.
ALTER TABLE h RENAME n TO number;
ALTER TABLE h ALTER n TYPE text;
ALTER TABLE h DROP n;
ALTER TABLE live DROP id;
ALTER TABLE live ALTER id TYPE date USING date 'epoch' + id::int;
DROP TABLE h;
ALTER TABLE h DROP n_old, DROP n_old2, DROP m_old, DROP tags, DROP plain, DROP twice;

-- Columns that are derived from a live one change their type with it.
CREATE TYPE tier AS ENUM ('low', 'high');
CREATE TABLE copied (id int PRIMARY KEY, n text, t tier);
INSERT INTO copied VALUES (1, '1', 'low');
SELECT scd_track('copied', options => '{"audit": false, "derived": {"was": {"previous": "n"}, "t_now": {"current": "t"}}}');
UPDATE copied SET n = '2', t = 'high';
ALTER TABLE copied ALTER n TYPE varchar(5);
ALTER TABLE copied ALTER n TYPE int USING n::int;
ALTER TABLE copied DROP t;
DROP TYPE tier;
SELECT show('copied_history');

-- A renewed column keeps its role, and a dropped one is null from the next version on.
CREATE TABLE roles (id int PRIMARY KEY, two text, one text, every text, lost text, price int);
INSERT INTO roles VALUES (1, 'x', 'x', 'x', 'x', 1);
SELECT scd_track('roles', options => '{"type1": ["one", "lost"], "type1_all": ["every"]}');
ALTER TABLE roles ALTER two TYPE int USING 0, ALTER one TYPE int USING 0, ALTER every TYPE int USING 0, DROP lost;
UPDATE roles SET price = 2;
ALTER TABLE roles ALTER price TYPE int USING price * 100;
SELECT type1, type1_all, type2 FROM scd_dimensions WHERE live_table = 'roles'::regclass;
SELECT show('roles_history');

-- The past tells a conversion from a cast, where no live row does.
CREATE TABLE sold (id int PRIMARY KEY, price int, amount int);
INSERT INTO sold VALUES (1, 5, 5), (2, 0, 0);
SELECT scd_track('sold');
DELETE FROM sold WHERE id = 1;
ALTER TABLE sold ALTER price TYPE bigint USING price * 100, ALTER amount TYPE bigint USING abs(amount);
SELECT id, price_old, price, amount FROM sold_history ORDER BY id;
DELETE FROM sold;
ALTER TABLE sold ALTER id TYPE bigint USING id + 1;

-- What would misstate or lose the past is refused.
ALTER TABLE roles ALTER id TYPE bigint USING id + 1;
ALTER TABLE roles ADD valid_from date;
ALTER TABLE roles_history RENAME valid_from TO scd_valid_from;
ALTER TABLE roles ADD valid_from date;
CREATE TYPE colour AS ENUM ('red');
ALTER TABLE roles ADD paint colour;
SET client_min_messages = error;
DROP TYPE colour CASCADE;
SET client_min_messages = warning;

-- A new primary key is followed, if every version has it and no two then overlap.
CREATE TABLE shared (id int PRIMARY KEY, tenant int NOT NULL, code text, pw text);
INSERT INTO shared VALUES (1, 1, NULL, 's');
SELECT scd_track('shared', exclude => '{pw}', guard => 'exclusion');
SELECT scd_alter('shared_history', keep_versions => '1 year'), scd_create_views('shared_history');
UPDATE shared SET code = 'a';
ALTER TABLE shared DROP CONSTRAINT shared_pkey;
INSERT INTO shared VALUES (1, 2);
ALTER TABLE shared ADD PRIMARY KEY (code);
ALTER TABLE shared ADD PRIMARY KEY (pw);
BEGIN;
UPDATE shared SET code = 'b';
ALTER TABLE shared ADD PRIMARY KEY (tenant, id);
INSERT INTO shared VALUES (1, 2);
COMMIT;
SELECT business_key, type2, live_excluded, keep_versions FROM scd_dimensions WHERE live_table = 'shared'::regclass;
ALTER TABLE shared DROP CONSTRAINT shared_pkey, ADD PRIMARY KEY (tenant);
UPDATE shared SET id = 5 WHERE tenant = 2;
SELECT show('shared_history');
SELECT string_agg(concat(business_key, change), ', ') FROM scd_activity(live => 'shared');
SELECT count(*) FROM shared_history_current;

-- A change of letter case is recorded, so text agrees with citext.
CREATE EXTENSION citext;
CREATE TABLE cased (id int PRIMARY KEY, name citext);
INSERT INTO cased VALUES (1, 'ann');
SELECT scd_track('cased');
UPDATE cased SET name = 'Ann';
ALTER TABLE cased ALTER name TYPE text;
SELECT show('cased_history');

-- Between one primary key and the next.
ALTER TABLE live DROP CONSTRAINT live_pkey;
UPDATE live SET id = 2;
SELECT show('h');
ALTER TABLE live ADD PRIMARY KEY (id);
ALTER TABLE live RENAME TO renamed;
DELETE FROM renamed;
DROP TABLE renamed;
DELETE FROM h WHERE id = 1;
SELECT show('h');

-- Partitions: written directly, truncated, created, attached, detached and dropped.
CREATE TABLE parts (k int PRIMARY KEY, v text) PARTITION BY LIST (k);
CREATE TABLE one PARTITION OF parts FOR VALUES IN (1);
SELECT scd_track('parts');
CREATE TABLE two PARTITION OF parts FOR VALUES IN (2);
CREATE TABLE three (v text, k int NOT NULL);
INSERT INTO three VALUES ('c', 3);
ALTER TABLE parts ATTACH PARTITION three FOR VALUES IN (3);
INSERT INTO one VALUES (1, 'a');
UPDATE parts SET k = 2 WHERE k = 1;
UPDATE three SET v = 'd';
TRUNCATE two;
INSERT INTO parts VALUES (1, 'e'), (2, 'f');
SELECT show('parts_history');
ALTER TABLE parts DETACH PARTITION three;
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'three'::regclass;
DROP TABLE two;
SELECT show('parts_history');

-- With no partition left, the past must still fit a new type.
DROP TABLE one;
ALTER TABLE parts ALTER v TYPE int USING 0;
SELECT string_agg(v_old, ' ' ORDER BY v_old) FROM parts_history;

-- A rewrite for another reason gives the open versions a new column's default.
CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY, secret text);
INSERT INTO fleeting VALUES (1, 's');
SELECT scd_track('fleeting', exclude => '{secret}');
ALTER TABLE fleeting ADD plan text NOT NULL DEFAULT 'free', SET LOGGED;
SELECT show('fleeting_history');

-- Excluded columns stay so when tracking resumes, also from another table.
SELECT scd_untrack('fleeting');
ALTER TABLE fleeting RENAME secret TO hidden;
SELECT scd_track('fleeting');
ALTER TABLE fleeting RENAME hidden TO secret;
SELECT scd_track('fleeting');
CREATE TABLE successor (LIKE fleeting INCLUDING ALL);
INSERT INTO successor TABLE fleeting;
DROP TABLE fleeting;
SELECT scd_track('successor', 'fleeting_history');
SELECT show('fleeting_history');

-- What could not be tracked cannot come about later.
CREATE TABLE parent (id int);
CREATE TYPE shape AS (id int, secret text, plan text);
ALTER TABLE successor INHERIT parent;
CREATE TABLE child () INHERITS (successor);
ALTER TABLE successor OF shape;

SET client_min_messages = error;
DROP SCHEMA track_ddl CASCADE;
