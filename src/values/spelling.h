/*
 * spelling.h
 *		What the look of a text tells, before PostgreSQL reads it.
 */
#ifndef SCD_SPELLING_H
#define SCD_SPELLING_H

/* Cuts white space off both ends, in place. */
extern char *scd_trim(char *value);
/* Whether that would cut anything. The text needs no terminator. */
extern bool scd_is_padded(const char *text, int length);

/* Cuts "7.00" to "7", in place. "1.000" stays, since it may be a thousand. */
extern void scd_drop_zero_fraction(char *number);
/* "1.234,50" as "1234.50", if the mark is a comma. NULL if it is not grouped by three digits. */
extern char *scd_without_grouping(const char *number, char decimal_mark);
/* Whether it has digits, and otherwise only what people write between them. */
extern bool scd_looks_like_number(const char *value);
/* "($1.50)" as "-1.50", in place. */
extern char *scd_without_currency(char *amount);

/* Makes the offset in "09:00 GMT+0100" an ISO one. Returns the same text if there is none. */
extern char *scd_with_iso_offsets(char *time);

static inline int
scd_count_digits(const char *value)
{
	int count = 0;

	while (value[count] >= '0' && value[count] <= '9')
		count++;
	return count;
}

#endif
