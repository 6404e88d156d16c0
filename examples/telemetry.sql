-- Drones of several models report in JSON, each model with its own fields. Their files land in a folder on the server.
-- Run it with psql as a superuser, in an empty database. It leaves four small files in /tmp, or in -v folder=PATH.
\set ON_ERROR_STOP on
SET timezone = 'UTC';
CREATE EXTENSION IF NOT EXISTS scd;

\if :{?folder}
\else
    \set folder /tmp
\endif
SELECT :'folder' || '/telemetry-' || gen_random_uuid() || '-' AS prefix \gset

-- This stands in for the drones. A real writer renames each file into place once it is complete.
CREATE PROCEDURE pg_temp.land(path text, VARIADIC reports text[]) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('COPY (SELECT unnest(%L::text[])) TO %L', reports, path);
END
$$;

-- The risk level keeps history. Every other column, present or future, is overwritten.
CREATE TABLE dim_drone (drone_id text, model text, risk_level text, battery int, water_temp numeric);
SELECT scd_register('dim_drone', '{drone_id}', type2 => '{risk_level}');

-- Each run loads the files that are new since the last. A field that a report lacks keeps its value.
SELECT scd_create_flow('telemetry', 'dim_drone', options => jsonb_build_object('file', :'prefix' || '*.jsonl') || '{
    "file_format": "json",
    "effective": "at",
    "new_columns": "add",
    "missing_columns": "keep",
    "on_error": "reject"
}');

\echo Two models, and only one has a thermometer. A falling battery makes no version.
CALL pg_temp.land(:'prefix' || '1.jsonl',
    '{"drone_id": "A1", "at": "2024-07-01T08:00Z", "model": "gull", "risk_level": "low", "battery": 98}',
    '{"drone_id": "B1", "at": "2024-07-01T08:00Z", "model": "diver", "risk_level": "low", "battery": 91, "water_temp": 19.5}',
    '{"drone_id": "A1", "at": "2024-07-01T08:10Z", "risk_level": "low", "battery": 90}');
CALL scd_run('telemetry');
SELECT * FROM dim_drone ORDER BY drone_id, valid_from;

\echo The risk rises for B1. A third model brings a new field, which becomes a column. Three reports are broken.
CALL pg_temp.land(:'prefix' || '2.jsonl',
    '{"drone_id": "B1", "at": "2024-07-01T08:20Z", "risk_level": "high", "water_temp": 21.0}',
    '{"drone_id": "A1", "at": "2024-07-01T08:20Z", "risk_level": "high", "battery": "full"}',
    '{"at": "2024-07-01T08:20Z", "risk_level": "low", "battery": 64}',
    '{"drone_id": "B1", "at": "2024-07-01T08:2',
    '{"Drone_ID": "C1", "at": "2024-07-01T08:25Z", "model": "buoy", "risk_level": "low", "battery": 100, "wave_height": 1.4}');
CALL scd_run('telemetry');
SELECT * FROM dim_drone ORDER BY drone_id, valid_from;

\echo Nothing is lost. Each broken report is kept with its reason.
SELECT reason, data->'doc' AS report FROM scd_rejects('dim_drone');

\echo One is mended and sent again, after a newer report of A1. It still takes effect at its own time.
CALL pg_temp.land(:'prefix' || '3.jsonl', '{"drone_id": "A1", "at": "2024-07-01T08:30Z", "risk_level": "medium", "battery": 75}');
CALL scd_run('telemetry');
SELECT (data->'doc') || '{"battery": 82}' AS mended FROM scd_rejects('dim_drone') WHERE reason LIKE 'column "battery"%' \gset
CALL pg_temp.land(:'prefix' || '4.jsonl', :'mended');
CALL scd_run('telemetry');
SELECT * FROM dim_drone WHERE drone_id = 'A1' ORDER BY valid_from;
