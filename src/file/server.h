/*
 * server.h
 *		Files and folders on the server.
 */
#ifndef SCD_SERVER_H
#define SCD_SERVER_H

#include <sys/stat.h>

/* Checks the role's right, and gives a transient descriptor. */
extern int scd_server_open(const char *path, struct stat *status);
extern int scd_server_read(const char *path, int descriptor, char *buffer, int size, int64 offset);

/* Fails if the file is no longer as it was. */
extern void scd_server_close(const char *path, int descriptor, const struct stat *was);

#endif
