/*
 * past.h
 *		Works out, from the trail and the present rows, each row that a table
 *		has held since some revision.
 */
#ifndef SCD_PAST_H
#define SCD_PAST_H

#include "audit/parse.h"

/* past.c */

/* A line of the trail, without its fields. */
typedef struct ScdEvent
{
	int64 revision;
	int64 ordinal; /* rises through the trail */
	int width;
	char letter;
} ScdEvent;

/* A row, for as long as it stayed unchanged. */
typedef struct ScdStay
{
	const ScdRow *row;
	int width;			   /* how many of the image's fields the row has */
	bool is_original;	   /* the table held it at the revision */
	const ScdEvent *began; /* NULL for an original row */
	const ScdEvent *ended; /* NULL for a present row */
	const ScdMisfits *misfits;
	bool is_lost;  /* only the locator is known; this occurs only for SCD_CHANGES */
	int inherited; /* from "width" up to here, it has the fields of its later self */
} ScdStay;

/* What it allocates in the current memory context is freed after the call. */
typedef void (*ScdStayVisitor)(const ScdStay *stay, void *argument);

typedef enum ScdExtent
{
	SCD_ALL_ROWS,
	SCD_CHANGED_ROWS_WITH_TIDS, /* leaves out the rows that are both original and present */
	SCD_CHANGES					/* likewise, and makes do where the log says that rows were lost */
} ScdExtent;

typedef struct ScdPast
{
	ScdTableKind kind;
	int64 revision;
	ScdExtent extent;
	const ScdRow *key; /* for SCD_ALL_ROWS of the dimension; NULL is every key */
	int64 last;		   /* for SCD_CHANGES: only stays that a revision up to here began or ended */
} ScdPast;

/* Without a visitor it only checks the chains. */
extern void scd_visit_past(ScdReading reading, ScdPast past, ScdStayVisitor visit, void *argument);

/* defaults.c */

typedef struct ScdDefaults ScdDefaults;

typedef enum ScdRowUse
{
	SCD_TO_SHOW, /* with virtual columns, and null for a volatile default such as nextval */
	SCD_TO_STORE
} ScdRowUse;

extern ScdDefaults *scd_defaults_begin(const ScdDimension *dim, ScdRowUse use);
/* Fills those of the image's first "width" fields that need it. Lasts until the next call. */
extern const ScdRow *scd_defaults_fill(ScdDefaults *defaults, const ScdStay *stay, int width);
extern void scd_defaults_end(ScdDefaults *defaults);

#endif
