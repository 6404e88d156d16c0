/*
 * isolation.h
 *		Working at READ COMMITTED within a transaction of any level.
 */
#ifndef SCD_ISOLATION_H
#define SCD_ISOLATION_H

/* The transaction keeps its own snapshot for what follows. */
extern void scd_at_read_committed(void (*work)(void *), void *argument);

#endif
