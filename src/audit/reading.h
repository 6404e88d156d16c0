/*
 * reading.h
 *		One consistent view of a dimension and its trail, and how far back it reaches.
 */
#ifndef SCD_READING_H
#define SCD_READING_H

#include "layout/dimension.h"
#include "layout/row.h"
#include "utils/jsonb.h"
#include "utils/snapshot.h"

/* reading.c */

typedef struct ScdReading
{
	const ScdDimension *dim;
	Snapshot snapshot;
	List *members; /* the table and its partitions */
} ScdReading;

/* The dimension that a reader's first argument names, or whose live table it names. */
extern const ScdDimension *scd_reading_argument(FunctionCallInfo fcinfo);

/* Raises 42501 unless the caller can read the whole dimension. */
extern ScdReading scd_reading_begin(Oid relid);
extern void scd_reading_end(ScdReading reading);

/* The newest revision numbered up to "limit" and made by the time "at"; -1 if there is none. */
extern int64 scd_newest_revision(ScdReading reading, int64 limit, TimestampTz at);

/* Each raises 22000 unless the trail has what the name says. */
extern void scd_require_state_at(ScdReading reading, int64 revision);
extern void scd_require_changes_from(ScdReading reading, int64 revision);

/* Raises 40001 if a partition was attached since, whose revision the snapshot may not see. */
extern void scd_require_same_partitions(ScdReading reading);

extern int64 scd_revision_argument(FunctionCallInfo fcinfo, int argument, const char *name);

/*
 * alterations.c
 *
 * Stored changes are never converted. DDL that gives their text another meaning
 * is a revision, whose "arguments" may hold:
 *
 *	resumes			it ends a pause, in which any column may have got another type
 *	rekeyed			a column of the key was converted in it
 *	shifts_times	times got or lost their zone in it, and that zone was not UTC
 *	unpadded		the slots that had type char(n) up to then
 *	former_locator	the slots of the locator up to then; it removes and inserts every row
 *	slots, from		in these slots, a text that contains "from" may now mean something else
 *	to				... or rather, the text "from" is now spelled like this
 *	incomplete		rows came or went that it does not hold
 */

typedef struct ScdAlteration
{
	int64 revision;
	const char *cause;
	bool resumes;
	bool rekeyed;
	bool shifts_times;
	List *unpadded;
	List *former_locator;
	List *slots;
	const char *from;
	const char *to;
} ScdAlteration;

typedef struct ScdAlterations
{
	List *items;					 /* the oldest first */
	const ScdAlteration *incomplete; /* the newest that is, or NULL */
	int64 last_erasure;				 /* up to here, changes may be fewer than the log says */
} ScdAlterations;

extern ScdAlterations scd_alterations_after(ScdReading reading, int64 revision);

/* Of a row of the log. A text is NULL if that member is missing or null. */
extern JsonbContainer *scd_logged_details(const ScdRow *entry);
extern JsonbContainer *scd_logged_arguments(const ScdRow *entry);
extern char *scd_logged_text(JsonbContainer *object, const char *name);
/* Whether the revision was made in a pause, or without audit. */
extern bool scd_lacks_changes(const ScdRow *entry);

/* misfits.c */

/* The misfits of one row: each is a position, and the stored text. NULL if there is none. */
typedef bytea ScdMisfits;

extern ScdMisfits *scd_misfits_add(ScdMisfits *misfits, int position, const char *text);
extern const char *scd_misfit_at(const ScdMisfits *misfits, int position);
/* Raises 22000 for the first. */
extern void scd_refuse_misfits(const ScdMisfits *misfits, TupleDesc desc, const ScdDimension *dim,
							   int64 revision);

/* Without what a wider type adds to the same time: midnight, and if wanted the offset of UTC. */
extern char *scd_plainest_time(const char *text, bool without_offset);
/* Whether a type, which reads "stored" and prints it as "printed", has kept the value. */
extern bool scd_reads_alike(Oid type, const char *stored, const char *printed, bool is_utc);
/* Spells a slot's text as after the alteration. False if it may mean something else now. */
extern bool scd_respell(const ScdAlteration *alteration, int slot, Oid type, char **text);
/* The same for a field of a state row, whose scopes and packs spell the values of other columns. */
extern bool scd_respell_state(const ScdAlteration *alteration, const ScdDimension *dim,
							  int position, char **field);

/* givers.c. Whether the caller has the rights of the role with this name. */
extern bool scd_acts_for(Datum username);
extern bool scd_gave_revision(ScdReading reading, int64 revision);
/* A log row's details without the texts of its query and conditions. */
extern Datum scd_details_without_texts(Datum details);

/* travel.c. As the result of a set-returning function. A NULL key is every key. */
extern void scd_return_revision(FunctionCallInfo fcinfo, ScdReading reading, int64 revision,
								const ScdRow *key);

#endif
