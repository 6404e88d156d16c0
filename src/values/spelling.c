/*
 * spelling.c
 *		What the look of a text tells, before PostgreSQL reads it.
 *
 * Nothing here makes a value. It respells what an input function would refuse
 * or misread.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "parser/scansup.h"
#include "utils/pg_locale.h"
#include "values/spelling.h"

/* As spreadsheets and web pages leave them: no-break, narrow, zero-width, ideographic, and a BOM. */
static const char *const utf8_spaces[] = {"\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x8B",
										  "\xE3\x80\x80", "\xEF\xBB\xBF"};

/* The bytes of the white space at the start, or 0. */
static int
space_length(const char *value)
{
	if (!IS_HIGHBIT_SET(*value))
		return scanner_isspace(*value) || *value == '\v';
	for (size_t i = 0; GetDatabaseEncoding() == PG_UTF8 && i < lengthof(utf8_spaces); i++)
		if (strncmp(value, utf8_spaces[i], strlen(utf8_spaces[i])) == 0)
			return (int) strlen(utf8_spaces[i]);
	return 0;
}

/* The bytes of the white space that ends there, or 0. */
static int
space_length_before(const char *start, const char *end)
{
	for (int length = 1; length <= Min(3, end - start) && IS_HIGHBIT_SET(end[-1]); length++)
		if (space_length(end - length) == length)
			return length;
	return end > start && space_length(end - 1) == 1;
}

char *
scd_trim(char *value)
{
	char *end = value + strlen(value);
	int length;

	while ((length = space_length(value)) > 0)
		value += length;
	while ((length = space_length_before(value, end)) > 0)
		end -= length;
	*end = '\0';
	return value;
}

bool
scd_is_padded(const char *text, int length)
{
	if (length == 0 || ((signed char) text[0] > ' ' && (signed char) text[length - 1] > ' '))
		return false;
	return strlen(scd_trim(pnstrdup(text, length))) < (Size) length;
}

static int
sign_length(const char *number)
{
	return *number == '-' || *number == '+';
}

static bool
may_be_grouped(const char *number)
{
	const char *digits = number + sign_length(number);

	return *digits >= '1' && *digits <= '9' && scd_count_digits(digits) <= 3;
}

void
scd_drop_zero_fraction(char *number)
{
	char *point = strchr(number, '.');

	if (point != NULL && point > number + sign_length(number) &&
		point[1 + strspn(point + 1, "0")] == '\0' &&
		!(may_be_grouped(number) && strcmp(point, ".000") == 0))
		*point = '\0';
}

char *
scd_without_grouping(const char *number, char decimal_mark)
{
	char *plain = palloc(strlen(number) + 1);
	char *end = plain;
	bool may_group = may_be_grouped(number);

	while (*number != '\0')
	{
		int separator =
			*number != decimal_mark && strchr(".,'", *number) ? 1 : space_length(number);

		number += separator;
		if (separator > 0 && !(may_group && scd_count_digits(number) == 3))
			return NULL;
		may_group &= *number != decimal_mark;
		*end++ = (char) (*number == decimal_mark ? '.' : *number);
		number++;
	}
	*end = '\0';
	return plain;
}

bool
scd_looks_like_number(const char *value)
{
	for (const char *c = value; *c != '\0'; c += Max(space_length(c), 1))
		if (space_length(c) == 0 && strchr("0123456789+-.,'Ee", *c) == NULL)
			return false;
	return strpbrk(value, "0123456789") != NULL;
}

char *
scd_without_currency(char *amount)
{
	const char *symbol =
		*PGLC_localeconv()->currency_symbol ? PGLC_localeconv()->currency_symbol : "$";
	char *found = strstr(amount, symbol);

	if (found != NULL)
		memmove(found, found + strlen(symbol), strlen(found + strlen(symbol)) + 1);
	if (*amount == '(' && amount[strlen(amount) - 1] == ')')
	{
		*amount = '-';
		amount[strlen(amount) - 1] = '\0';
	}
	return scd_trim(amount);
}

static bool
is_letter(char c)
{
	return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z');
}

static bool
names_greenwich(const char *word, size_t length)
{
	return (length == 3 && pg_strncasecmp(word, "GMT", length) == 0) ||
		   (length >= 2 && length <= 3 && pg_strncasecmp(word, "UTC", length) == 0);
}

/* Unlike what follows the month in "Mar-04-2024". */
static bool
is_offset(const char *rest)
{
	return sign_length(rest) && scd_count_digits(rest + 1) > 0 &&
		   rest[1 + scd_count_digits(rest + 1)] != '-';
}

/*
 * PostgreSQL takes a word with an offset for a POSIX zone, whose sign points
 * west and whose "0100" is 100 hours. So a word for Greenwich is dropped, and
 * any other is set apart: "PM" then counts, and a second zone is an error.
 */
char *
scd_with_iso_offsets(char *time)
{
	for (char *word = time; *word != '\0'; word++)
	{
		size_t length = 0;
		char *rest;

		while (is_letter(word[length]))
			length++;
		if (length == 0)
			continue;
		rest = word + length;
		/* "Etc/GMT+1" and "04-Mar-24" mean what they say. */
		if ((word == time || (word[-1] != '/' && word[-1] != '-')) &&
			is_offset(rest + (*rest == ' ')))
		{
			bool is_greenwich = names_greenwich(word, length);
			char *comment = strstr(rest, " (");

			/* JavaScript adds the zone's name in words. */
			if (is_greenwich && comment != NULL && rest[strlen(rest) - 1] == ')')
				*comment = '\0';
			if (is_greenwich)
				memset(word, ' ', length);
			else if (*rest != ' ')
			{
				ptrdiff_t done = rest - time;

				time = psprintf("%.*s %s", (int) done, time, rest);
				rest = time + done;
			}
		}
		word = rest - 1;
	}
	return time;
}
