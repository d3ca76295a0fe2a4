/*
 * The state on local disk: the time when it was confirmed, then an envelope. It is not synced,
 * since a torn file fails its checksum and costs only a catch-up.
 */
#include "core/log/private.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#define FILE_NAME "state"

static int64_t confirmed_at(int directory)
{
	CK_AUTO_FD int fd = openat(directory, FILE_NAME, O_RDONLY | O_CLOEXEC);
	int64_t time;

	if (ck_io_read(fd, &time, sizeof(time), 0) != sizeof(time) || time > ck_clock_wall())
		return 0;
	return time;
}

static void load(ck_log *log, const char *directory)
{
	g_autofree char *path = g_build_filename(directory, FILE_NAME, NULL);
	g_autofree char *contents = NULL;
	struct ck_wire in = {0};
	int64_t time;

	if (!g_file_get_contents(path, &contents, &in.rest.size, NULL))
		return;
	in.rest.bytes = (const uint8_t *)contents;
	ck_wire_get(&in, &time, sizeof(time));
	if (time <= log->head.confirmed_at)
		return;

	g_autoptr(GBytes) record =
		ck_envelope_open(&log->identity, FILE_NAME, in.rest, CK_STATE_MAX, NULL);
	struct ck_state *state = record ? ck_state_decode(ck_span_of(record), NULL) : NULL;
	if (state) {
		ck_log_replace_state(log, state);
		log->head.confirmed_at = time;
	}
}

void ck_log_load_saved(ck_log *log)
{
	for (char **directory = log->directories; *directory; directory++)
		load(log, *directory);
}

/* A process that has been idle must not put its old view over a newer one. */
static void save(const char *path, int64_t time, struct ck_span envelope)
{
	CK_AUTO_FD int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (directory < 0 || flock(directory, LOCK_EX) != 0 || confirmed_at(directory) >= time)
		return;

	CK_AUTO_FD int fd =
		openat(directory, FILE_NAME ".new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (ck_io_write(fd, &time, sizeof(time), CK_IO_STREAM) &&
	    ck_io_write(fd, envelope.bytes, envelope.size, CK_IO_STREAM))
		renameat(directory, FILE_NAME ".new", directory, FILE_NAME);
}

static GBytes *encode(ck_log *log, int64_t *time)
{
	CK_STATE(state, log);
	*time = log->head.confirmed_at;
	return ck_state_encode(state);
}

void ck_log_save(ck_log *log)
{
	if (!*log->directories)
		return;

	int64_t time;
	g_autoptr(GBytes) record = encode(log, &time);
	g_autoptr(GBytes) envelope =
		ck_envelope_seal(&log->identity, FILE_NAME, ck_span_of(record));
	for (char **directory = log->directories; *directory; directory++)
		save(*directory, time, ck_span_of(envelope));
}
