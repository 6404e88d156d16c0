/*
 * rights.h
 *		Following the commands that change who can read a table.
 */
#ifndef SCD_DDL_RIGHTS_H
#define SCD_DDL_RIGHTS_H

/* Takes an event trigger's data, and needs SPI. */
/* Or has had some since its last vacuum. */
extern bool scd_has_triggers(Oid relid);
extern void scd_follow_rights(void *event);

#endif
