/*
 * functions.h
 *		Recognising scd's own functions, and by them its triggers.
 */
#ifndef SCD_FUNCTIONS_H
#define SCD_FUNCTIONS_H

/* Whether a function is the one of this name in scd_internal. NULL stands for any name. */
extern bool scd_is_own_function(Oid function, const char *name);

#endif
