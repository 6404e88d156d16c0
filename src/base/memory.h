/*
 * memory.h
 *		Keeps memory bounded.
 */
#ifndef SCD_MEMORY_H
#define SCD_MEMORY_H

#include "miscadmin.h"

/* What a stage may hold before it hands its rows on. More would only outgrow the CPU's cache. */
static inline Size
scd_batch_bytes(void)
{
	return (Size) Min(Max(work_mem, 256), 2048) * 1024;
}

#endif
