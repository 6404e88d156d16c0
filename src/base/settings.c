/*
 * settings.c
 *		Defines the extension's settings when the library is loaded.
 */
#include "postgres.h"

#include "base/settings.h"
#include "catalog/namespace.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/rls.h"

PG_MODULE_MAGIC;

static const struct config_enum_entry shortcuts[] = {{"auto", SCD_SHORTCUTS_AUTO},
													 {"off", SCD_SHORTCUTS_OFF},
													 {"on", SCD_SHORTCUTS_ON},
													 {0}};

int scd_shortcuts;
char *scd_actor_setting;
char *scd_comment;
char *scd_effective_time;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	DefineCustomStringVariable("scd.actor", "Who is recorded as opening and closing versions.",
							   "Empty means the current user.", &scd_actor_setting, "", PGC_USERSET,
							   0, NULL, NULL, NULL);
	DefineCustomStringVariable("scd.comment", "A remark that is logged with each revision.", NULL,
							   &scd_comment, "", PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("scd.effective_time",
							   "The time at which plain DML opens and closes versions.",
							   "Empty means the start of the transaction.", &scd_effective_time, "",
							   PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable("scd.shortcuts", "Whether loads take the shortcuts for large sources.",
							 "For tests: no result depends on it.", &scd_shortcuts,
							 SCD_SHORTCUTS_AUTO, shortcuts, PGC_USERSET,
							 GUC_NOT_IN_SAMPLE | GUC_NO_SHOW_ALL, NULL, NULL, NULL);
	MarkGUCPrefixReserved("scd");
}

char *
scd_actor(void)
{
	return scd_actor_setting[0] ? pstrdup(scd_actor_setting)
								: GetUserNameFromId(GetUserId(), false);
}

void
scd_set_nested(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

bool
scd_restores_dump(void)
{
	return !check_function_bodies && !row_security && namespace_search_path[0] == '\0';
}
