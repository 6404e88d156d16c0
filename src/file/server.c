/*
 * server.c
 *		Files and folders on the server.
 *
 * As for COPY, they need the privileges of pg_read_server_files, and a relative
 * path starts at the data directory. No shell ever sees a path.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/compat.h"
#include "base/release.h"
#include "catalog/pg_authid.h"
#include "file/rows.h"
#include "funcapi.h"
#include "port/pg_crc32c.h"
#include "storage/fd.h"
#include "utils/builtins.h"

#define CHUNK_BYTES 65536

SCD_FUNCTION_INFO(scd_folder_files);
SCD_FUNCTION_INFO(scd_file_fingerprint);

static void
require_right(void)
{
	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_SERVER_FILES))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to read a file on the server"),
				errdetail("Only roles with the privileges of \"pg_read_server_files\" may give "
						  "\"file\"."),
				errhint("Any role can send a file's bytes as \"content\"."));
}

static void
report_failure(const char *path)
{
	bool is_absent = errno == ENOENT;

	ereport(ERROR, errcode_for_file_access(), errmsg("could not read file \"%s\": %m", path),
			!is_absent ? 0
			: strchr(path, '*')
				? errhint("Only a flow takes a pattern.")
				: errhint("\"file\" is a path on the server. Send a client's file as "
						  "\"content\"."));
}

int
scd_server_open(const char *path, struct stat *status)
{
	int descriptor;

	require_right();
	/* Opening a pipe would wait for its writer. */
	descriptor = OpenTransientFile(path, O_RDONLY | O_NONBLOCK);
	if (descriptor < 0 || fstat(descriptor, status) < 0)
		report_failure(path);
	else if (!S_ISREG(status->st_mode))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a regular file", path),
				errhint("To load a folder, give a flow a pattern such as folder/*.csv."));
	return descriptor;
}

int
scd_server_read(const char *path, int descriptor, char *buffer, int size, int64 offset)
{
	ssize_t length = pread(descriptor, buffer, size, offset);

	if (length < 0)
		report_failure(path);
	return (int) length;
}

static pg_crc32c
stamp_of(const struct stat *status)
{
	int64 parts[] = {(int64) status->st_ino, status->st_size, status->st_mtim.tv_sec,
					 status->st_mtim.tv_nsec};
	pg_crc32c stamp;

	INIT_CRC32C(stamp);
	COMP_CRC32C(stamp, parts, sizeof(parts));
	return stamp;
}

void
scd_server_close(const char *path, int descriptor, const struct stat *was)
{
	struct stat status;

	if (fstat(descriptor, &status) < 0)
		report_failure(path);
	else if (stamp_of(&status) != stamp_of(was))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("file \"%s\" changed while it was read", path),
				errhint("Write it under another name, and rename it once it is complete."));
	CloseTransientFile(descriptor);
}

Datum
scd_folder_files(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const char *path = text_to_cstring(PG_GETARG_TEXT_PP(0));
	const struct dirent *entry;
	DIR *folder;

	require_right();
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	folder = AllocateDir(path);
	while ((entry = ReadDir(folder, path)) != NULL)
	{
		Datum name = CStringGetTextDatum(entry->d_name);
		struct stat status;

		/* One that cannot be examined is listed, so that its load says why. */
		if (stat(psprintf("%s/%s", path, entry->d_name), &status) < 0 || S_ISREG(status.st_mode))
			tuplestore_putvalues(result->setResult, result->setDesc, &name, (bool[]){false});
	}
	FreeDir(folder);
	return (Datum) 0;
}

/*
 * The upper half is a checksum of the bytes, and the lower half one of the inode, size and time. While
 * that stays, the file is not read again. A file with the bytes of the known fingerprint gets that.
 */
Datum
scd_file_fingerprint(PG_FUNCTION_ARGS)
{
	const char *path = PG_ARGISNULL(0) ? "" : text_to_cstring(PG_GETARG_TEXT_PP(0));
	bool is_known = !PG_ARGISNULL(1);
	uint64 known = is_known ? (uint64) PG_GETARG_INT64(1) : 0;
	struct stat status = {0};
	int descriptor = scd_server_open(path, &status);
	pg_crc32c sum = known >> 32;

	if (!is_known || (uint32) known != stamp_of(&status))
	{
		char *chunk = palloc(CHUNK_BYTES);
		int length;

		INIT_CRC32C(sum);
		for (int64 offset = 0;
			 (length = scd_server_read(path, descriptor, chunk, CHUNK_BYTES, offset)) > 0;
			 offset += length)
		{
			CHECK_FOR_INTERRUPTS();
			COMP_CRC32C(sum, chunk, length);
		}
		FIN_CRC32C(sum);
		pfree(chunk);
	}
	scd_server_close(path, descriptor, &status);
	PG_RETURN_INT64((int64) (is_known && sum == known >> 32
								 ? known
								 : (uint64) sum << 32 | stamp_of(&status)));
}
