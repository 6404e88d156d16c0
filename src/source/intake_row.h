/*
 * intake_row.h
 *		A source row on its way to becoming an entry.
 */
#ifndef SCD_INTAKE_ROW_H
#define SCD_INTAKE_ROW_H

#include "source/fault.h"
#include "source/fields.h"

typedef struct ScdIntakeRow
{
	int64 number;
	ScdRow source;
	ScdField *fields; /* by target; NULL without a readable document */
	List *new_fields;

	ScdRow *entry;
	int nconverted; /* targets that are in the entry */
	ScdFault *fault;

	ScdEvent *event;	  /* NULL without an envelope */
	ScdField *old_fields; /* of an update; NULL if it has none */
	ScdRow *former_key;	  /* NULL unless the event changes the key */
	bool has_placeholder;
	bool key_may_be_filler; /* of the old row, whose entry then has its values too */
} ScdIntakeRow;

#endif
