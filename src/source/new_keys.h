/*
 * new_keys.h
 *		Refuses a new key that is padded, empty, or too long to index.
 */
#ifndef SCD_NEW_KEYS_H
#define SCD_NEW_KEYS_H

#include "source/fault.h"
#include "source/load.h"

typedef struct ScdKeyRules ScdKeyRules;

/* NULL if no key of the dimension's types can be refused. */
extern ScdKeyRules *scd_key_rules_make(const ScdLoad *load);
extern ScdFault *scd_new_key_fault(const ScdKeyRules *rules, const ScdRow *entry);

#endif
