-- scd_suggest for a source whose rows have a start and an end.

-- The source's own code may need the caller's schemas, which come after the catalog.
CREATE FUNCTION scd_internal.period_steps(source regclass, key text[], valid_from text, valid_to text, path name[],
                                          OUT steps bigint, OUT touching bigint, OUT day_apart bigint, OUT overlapping bigint)
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET datestyle = ISO AS $$
DECLARE
    query text := format($sql$
        SELECT count(*), count(*) FILTER (WHERE next = stop),
               count(*) FILTER (WHERE next - stop IN ('1 day', '1 second')), count(*) FILTER (WHERE next < stop OR stop IS NULL)
        FROM (SELECT stop, lead(start) OVER (PARTITION BY key ORDER BY start)
              FROM (SELECT nullif(%I::text, '')::timestamptz, %I::timestamptz, ROW(%s) FROM %s LIMIT 30000) sample(stop, start, key)
             ) step(stop, next)
        WHERE next IS NOT NULL$sql$, valid_to, valid_from, scd_internal.quoted(key), source);
BEGIN
    PERFORM set_config('search_path', scd_internal.quoted('pg_catalog'::text || path::text[]), true);
    EXECUTE query INTO steps, touching, day_apart, overlapping;
    PERFORM set_config('search_path', 'pg_catalog, pg_temp', true);
EXCEPTION WHEN data_exception THEN
    RETURN;
END
$$;
COMMENT ON FUNCTION scd_internal.period_steps IS 'how the periods of a key follow each other, in a sample';

-- A start and an end alone could be those of a contract, so their names or the rows must say more.
CREATE FUNCTION scd_internal.suggest_periods(source regclass, columns scd_internal.column_profile[], path name[],
    OUT valid_from text, OUT valid_to text, OUT key text[], OUT key_remark text, OUT row_id text,
    OUT is_chain boolean, OUT is_inclusive boolean, OUT remark text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pair record;
    candidate record;
    shape record;
    is_named boolean;
BEGIN
    -- Text counts where it spells ISO dates, or is all empty as open ends are.
    SELECT * INTO pair FROM scd_internal.period_pair(ARRAY(
        SELECT CASE WHEN c.category = 'S' AND coalesce(c.extremes[2], '') ~ '^([0-9]{4}-[0-9]{2}-[0-9]{2})?$'
                    THEN jsonb_populate_record(c, '{"base": "date"}') ELSE c END FROM unnest(columns) c));
    IF NOT EXISTS (SELECT FROM unnest(columns) WHERE name = pair.valid_from AND filled = sampled) THEN
        RETURN;
    END IF;
    is_named := pair.is_unmistakable OR scd_internal.words_of(pair.valid_from) ~ '(^|_)(effective|eff)(_|$)';
    -- An id may tell the rows apart, and not the keys.
    FOR candidate IN
        SELECT id, k.* FROM unnest(ARRAY[(scd_internal.likely_surrogate(source, columns)).name, NULL]) WITH ORDINALITY u(id, n),
               scd_internal.suggest_key(source, ARRAY(SELECT c FROM unnest(columns) c WHERE c.name <> pair.valid_to), pair.valid_from, id) k
        ORDER BY n
    LOOP
        SELECT * INTO shape FROM scd_internal.period_steps(source, candidate.names, pair.valid_from, pair.valid_to, path);
        is_chain := coalesce(shape.overlapping = 0 AND 2 * (shape.touching + shape.day_apart) > shape.steps, false);
        IF is_chain OR is_named AND (candidate.id IS NULL OR shape.steps > 0 AND shape.overlapping = 0) THEN
            SELECT pair.valid_from, pair.valid_to, candidate.names, candidate.remark, candidate.id, shape.day_apart > 0 AND shape.touching = 0
            INTO valid_from, valid_to, key, key_remark, row_id, is_inclusive;
            remark := concat_ws(E'\n', format('Periods: from %I to %I. Each row is valid for that time only.', valid_from, valid_to),
                CASE WHEN is_inclusive THEN 'Ends: inclusive, since rows end just before the next starts.'
                     WHEN coalesce(shape.touching, 0) = 0
                     THEN 'QUESTION: is a row still valid on its last day? Then add effective_to_inclusive => true.' END,
                CASE WHEN shape.overlapping > 0 THEN 'QUESTION: is the key whole? Some of its periods overlap, which the load refuses.' END);
            RETURN;
        END IF;
    END LOOP;
    remark := format(E'QUESTION: is each row valid only from %I to %I? This script takes them as attributes.\n'
                     'If it is, leave them out of the table, and load with effective => %1$L, effective_to => %2$L.',
                     pair.valid_from, pair.valid_to);
END
$$;
COMMENT ON FUNCTION scd_internal.suggest_periods IS 'the period and the key of an effective-dated source; only a remark where that is in doubt';
