/*
 * alterations.h
 *		What the log says about how older changes are to be read.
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
#ifndef SCD_ALTERATIONS_H
#define SCD_ALTERATIONS_H

#include "audit/reading.h"
#include "layout/row.h"
#include "utils/jsonb.h"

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

#endif
