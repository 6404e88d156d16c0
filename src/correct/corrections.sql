-- Corrections to a history.

CREATE PROCEDURE scd_correct(dimension regclass, business_key jsonb, changes jsonb,
                             valid_from scd_time = NULL, valid_to scd_time = NULL)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_correct';
COMMENT ON PROCEDURE scd_correct IS
    'sets columns of a key (NULL: of every key) throughout a period, or with NULL changes makes it gone; restates linked facts';

CREATE PROCEDURE scd_rekey(dimension regclass, old_key jsonb, new_key jsonb, merge boolean = false)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_rekey';
COMMENT ON PROCEDURE scd_rekey IS 'gives the history and linked facts of a key another key; with merge, one that exists';

CREATE PROCEDURE scd_rewind(dimension regclass, at scd_time, business_key jsonb = NULL)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_rewind';
COMMENT ON PROCEDURE scd_rewind IS 'forgets what was observed from a time on, for one key or all, so that it can be loaded again';

CREATE PROCEDURE scd_retract(dimension regclass, business_key jsonb, at scd_time)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_retract';
COMMENT ON PROCEDURE scd_retract IS 'takes back what was observed of a key at one instant, as if it had never come';

CREATE PROCEDURE scd_compact(dimension regclass)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_compact';
COMMENT ON PROCEDURE scd_compact IS 'merges touching versions whose type 2 values are equal; restates linked facts';
