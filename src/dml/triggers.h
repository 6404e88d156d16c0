/*
 * triggers.h
 *		What every trigger of scd needs first.
 */
#ifndef SCD_TRIGGERS_H
#define SCD_TRIGGERS_H

#include "commands/trigger.h"
#include "dml/frame.h"
#include "fmgr.h"

extern TriggerData *scd_trigger_call(FunctionCallInfo fcinfo, const char *name,
									 TriggerEvent timing);

#endif
