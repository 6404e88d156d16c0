/*
 * date_keys.c
 *		Reading an integer such as 20240229 as a date.
 */
#include "postgres.h"

#include "base/release.h"
#include "fmgr.h"
#include "utils/date.h"
#include "utils/datetime.h"

SCD_FUNCTION_INFO(scd_date_of_key);

Datum
scd_date_of_key(PG_FUNCTION_ARGS)
{
	int64 key = PG_GETARG_INT64(0);
	int64 year = key / 10000;
	int month = (int) (key / 100 % 100);
	int day = (int) (key % 100);

	/* Date dimensions keep such keys for "unknown" and "not yet". */
	if (key <= 0)
		PG_RETURN_NULL();
	/* Earlier years would let YYMMDD and YYYYMM pass. */
	if (year < 1000 || year > 9999 || month < 1 || month > MONTHS_PER_YEAR || day < 1 ||
		day > day_tab[isleap(year)][month - 1])
		ereport(
			ERROR, errcode(ERRCODE_DATETIME_FIELD_OVERFLOW),
			errmsg("%lld is not a date key", (long long) key),
			errhint("Write a date as YYYYMMDD, such as 20240229, and no date as NULL, 0 or -1."));
	PG_RETURN_DATEADT(date2j((int) year, month, day) - POSTGRES_EPOCH_JDATE);
}
