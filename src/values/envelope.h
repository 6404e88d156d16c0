/*
 * envelope.h
 *		The documents in which a change stream wraps each row.
 */
#ifndef SCD_ENVELOPE_H
#define SCD_ENVELOPE_H

#include "layout/position.h"
#include "values/connect.h"

typedef enum ScdEventKind
{
	SCD_EVENT_NONE, /* a tombstone, a transaction's bound, a message */
	SCD_EVENT_INSERT,
	SCD_EVENT_UPDATE,
	SCD_EVENT_DELETE,
	SCD_EVENT_TRUNCATE
} ScdEventKind;

typedef struct ScdEvent
{
	ScdEventKind kind;
	/* An object, or an array of objects with a name and a value. NULL if the event has none. */
	JsonbContainer *old_row;
	JsonbContainer *new_row;
	TimestampTz at;
	ScdPosition position;
	int serial_size; /* the bytes at the offset's end that only number the events of one change */
	JsonbValue row_schema;	  /* Kafka Connect's; a JSON null if the message has none */
	bool old_row_has_fillers; /* for what the replica identity lacks */
	bool is_of_whole_table;	  /* a read of a snapshot that is not incremental */
	bool ends_snapshot;
	StringInfoData table;
} ScdEvent;

typedef struct ScdEnvelope
{
	/* Raises an error for a document of another shape. */
	void (*unpack)(JsonbContainer *document, ScdEvent *event);
	const char *binary_format;
	bool omits_unchanged; /* an update lacks large values that it did not change ... */
	bool (*is_placeholder)(const JsonbValue *value); /* ... or has these instead; may be NULL */
	bool encodes_numbers;							 /* see connect.h */
	/* Raises an error if a null in this column of the row may stand for a value. May be NULL. */
	void (*check_null)(JsonbContainer *row, JsonbContainer *column);
} ScdEnvelope;

extern const ScdEnvelope scd_debezium;
extern const ScdEnvelope scd_wal2json;

/* A document that is null is a tombstone. */
extern ScdEvent *scd_envelope_unpack(const ScdEnvelope *envelope, Jsonb *document);

/* For the envelopes. A member that is missing counts as a JSON null. */
extern JsonbValue scd_json_member(JsonbContainer *object, const char *name);
extern JsonbContainer *scd_json_container(JsonbContainer *object, const char *name);
extern char scd_json_letter(JsonbContainer *object, const char *name);
extern int64 scd_json_integer(JsonbContainer *object, const char *name); /* 0 for a null */
extern bool scd_json_is(JsonbValue value, const char *string);
extern void scd_event_set_lsn(ScdEvent *event, int64 lsn);
extern void scd_event_name_table(ScdEvent *event, JsonbContainer *object, const char *part);

#endif
