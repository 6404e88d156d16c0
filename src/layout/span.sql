-- The type and the operator class of the exclusion guard. Users' constraints depend on them, and dumps name them.

CREATE TYPE scd_internal.span;

CREATE FUNCTION scd_internal.span_in(cstring) RETURNS scd_internal.span
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_span_in';
COMMENT ON FUNCTION scd_internal.span_in IS 'input of a span, which is refused';

CREATE FUNCTION scd_internal.span_out(scd_internal.span) RETURNS cstring
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_span_out';
COMMENT ON FUNCTION scd_internal.span_out IS 'output of a span: the arguments that made it';

CREATE TYPE scd_internal.span (INPUT = scd_internal.span_in, OUTPUT = scd_internal.span_out, ALIGNMENT = double, STORAGE = extended);
COMMENT ON TYPE scd_internal.span IS 'the key and the period of a version';

CREATE FUNCTION scd_internal.span(valid_from "any", valid_to "any", inclusive_end boolean, VARIADIC key "any") RETURNS scd_internal.span
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_span';
COMMENT ON FUNCTION scd_internal.span IS 'the key and the period of a version as one value';

CREATE FUNCTION scd_internal.span_takes(key_type regtype) RETURNS boolean
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_span_takes';
COMMENT ON FUNCTION scd_internal.span_takes IS 'whether a span can have a key column of this type';

CREATE FUNCTION scd_internal.spans_overlap(scd_internal.span, scd_internal.span) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_spans_overlap';
COMMENT ON FUNCTION scd_internal.spans_overlap IS 'whether two versions have one key and overlap';

CREATE OPERATOR scd_internal.&& (FUNCTION = scd_internal.spans_overlap, LEFTARG = scd_internal.span, RIGHTARG = scd_internal.span,
                                 COMMUTATOR = OPERATOR(scd_internal.&&));
COMMENT ON OPERATOR scd_internal.&& (scd_internal.span, scd_internal.span) IS 'has the same key, and overlaps';

CREATE FUNCTION scd_internal.span_consistent(internal, scd_internal.span, smallint, oid, internal) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_span_consistent';
COMMENT ON FUNCTION scd_internal.span_consistent IS 'GiST support';

CREATE FUNCTION scd_internal.span_compress(internal) RETURNS internal
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_span_compress';
COMMENT ON FUNCTION scd_internal.span_compress IS 'GiST support';

CREATE FUNCTION scd_internal.span_penalty(internal, internal, internal) RETURNS internal
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_span_penalty';
COMMENT ON FUNCTION scd_internal.span_penalty IS 'GiST support';

CREATE FUNCTION scd_internal.span_picksplit(internal, internal) RETURNS internal
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_span_picksplit';
COMMENT ON FUNCTION scd_internal.span_picksplit IS 'GiST support';

CREATE FUNCTION scd_internal.span_sortsupport(internal) RETURNS void
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_span_sortsupport';
COMMENT ON FUNCTION scd_internal.span_sortsupport IS 'GiST support';

CREATE OPERATOR CLASS scd_internal.span_ops DEFAULT FOR TYPE scd_internal.span USING gist AS
    STORAGE box,
    OPERATOR 3 scd_internal.&&,
    FUNCTION 1 scd_internal.span_consistent,
    FUNCTION 2 pg_catalog.gist_box_union,
    FUNCTION 3 scd_internal.span_compress,
    FUNCTION 5 scd_internal.span_penalty,
    FUNCTION 6 scd_internal.span_picksplit,
    FUNCTION 7 pg_catalog.gist_box_same,
    FUNCTION 11 scd_internal.span_sortsupport;
COMMENT ON OPERATOR CLASS scd_internal.span_ops USING gist IS 'indexes a span by 32 bytes, whatever its key';
COMMENT ON OPERATOR FAMILY scd_internal.span_ops USING gist IS 'holds the operator class of that name';
