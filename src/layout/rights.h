/*
 * rights.h
 *		Who may do what to a dimension. Each check raises 42501.
 */
#ifndef SCD_RIGHTS_H
#define SCD_RIGHTS_H

#include "base/support.h"
#include "layout/row.h"
#include "nodes/parsenodes.h"

extern void scd_require_privileges(const ScdDimension *dim, AclMode privileges);
extern bool scd_can_read_key(const ScdDimension *dim);
/* For ereport: names the key, if the caller may read it. */
extern int scd_errdetail_key(const ScdDimension *dim, const ScdRow *row);

#endif
