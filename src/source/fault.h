/*
 * fault.h
 *		Why a row is bad.
 */
#ifndef SCD_FAULT_H
#define SCD_FAULT_H

typedef struct ScdFault
{
	int sqlstate;
	const char *message;
	const char *detail; /* may be NULL */
	const char *hint;
	bool hint_is_particular; /* to the value, so worth showing even if the row is set aside */
	bool fails_load;		 /* whatever on_error says */
} ScdFault;

static inline ScdFault *
scd_fault(int sqlstate, const char *message, const char *hint)
{
	ScdFault *fault = palloc(sizeof(ScdFault));

	*fault = (ScdFault){sqlstate, message, NULL, hint};
	return fault;
}

static inline ScdFault *
scd_null_fault(const char *column)
{
	return scd_fault(ERRCODE_NOT_NULL_VIOLATION,
					 psprintf("column \"%s\" is null, which the dimension forbids", column),
					 "Give it a value.");
}

static inline ScdFault *
scd_reserved_key_fault(void)
{
	return scd_fault(ERRCODE_CHECK_VIOLATION, "the key is that of a reserved member",
					 "Leave the row out, or give the member another key with scd_rekey.");
}

static inline ScdFault *
scd_filler_key_fault(void)
{
	return scd_fault(ERRCODE_NOT_NULL_VIOLATION,
					 "the old row's key may be a filler for what the replica identity lacks",
					 "The source table's replica identity must include the business key. If it "
					 "does, load the event after the key's earlier ones.");
}

#endif
