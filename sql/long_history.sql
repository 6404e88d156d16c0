-- The cost of scd_history grows with a key's versions, not with their square.
SET client_min_messages = warning;
CREATE TABLE long_lived (k int, v int);
SELECT scd_register('long_lived', '{k}', guard => 'trigger');
CALL scd_merge('long_lived', effective => 't', query => $$
    SELECT 1 AS k, g AS v, timestamptz '2000-01-01Z' + g * interval '1 hour' AS t FROM generate_series(1, 5000) g$$);
SET temp_file_limit = '10MB';
SELECT count(*) AS steps, count(DISTINCT timeline) AS bars, max(length(timeline)) AS width FROM scd_history('long_lived', '{"k": 1}');
DROP TABLE long_lived;
