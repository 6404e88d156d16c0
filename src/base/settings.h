/*
 * settings.h
 *		The extension's settings.
 */
#ifndef SCD_SETTINGS_H
#define SCD_SETTINGS_H

#include "miscadmin.h"

typedef enum ScdShortcuts
{
	SCD_SHORTCUTS_AUTO,
	SCD_SHORTCUTS_OFF,
	SCD_SHORTCUTS_ON
} ScdShortcuts;

extern int scd_shortcuts;
extern char *scd_actor_setting;
extern char *scd_comment;
extern char *scd_effective_time;

/* Who is writing: scd.actor, or else the current user. */
extern char *scd_actor(void);

/* Changes any setting until the caller's level from NewGUCNestLevel ends. */
extern void scd_set_nested(const char *name, const char *value);
/* Whether the session has the settings with which every dump begins. */
extern bool scd_restores_dump(void);

/* What a stage may hold before it hands its rows on. More would only outgrow the CPU's cache. */
static inline Size
scd_batch_bytes(void)
{
	return (Size) Min(Max(work_mem, 256), 2048) * 1024;
}

#endif
