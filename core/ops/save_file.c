/* Stores one regular file as it was at one moment, or recalls that it is stored already. */
#include "core/ops/saving.h"

#include "core/data/stream.h"
#include "core/ops/local.h"
#include "core/util/clock.h"
#include "core/util/scope.h"

#include <signal.h>
#include <sys/sysmacros.h>

#define ATTEMPTS 4
#define FIRST_PAUSE (20 * CK_MILLISECOND)

static struct timespec timespec_of(struct statx_timestamp time)
{
	return (struct timespec){time.tv_sec, time.tv_nsec};
}

void ck_save_describe(ck_entry *entry, const struct statx *status)
{
	entry->mode = status->stx_mode;
	entry->uid = status->stx_uid;
	entry->gid = status->stx_gid;
	entry->mtime = timespec_of(status->stx_mtime);
	if (S_ISCHR(entry->mode) || S_ISBLK(entry->mode))
		entry->device = makedev(status->stx_rdev_major, status->stx_rdev_minor);
}

static struct statx_timestamp last_change(const struct statx *status, enum ck_evidence evidence)
{
	return evidence == CK_EVIDENCE_BIRTH ? status->stx_mtime : status->stx_ctime;
}

static struct ck_stamp stamp_of(const struct statx *status, enum ck_evidence evidence)
{
	struct statx_timestamp changed = last_change(status, evidence);
	struct statx_timestamp born = {0};

	if (status->stx_mask & STATX_BTIME)
		born = status->stx_btime;
	return (struct ck_stamp){
		{makedev(status->stx_dev_major, status->stx_dev_minor), status->stx_ino},
		{(int64_t)status->stx_size, status->stx_mtime.tv_sec, status->stx_mtime.tv_nsec,
		 changed.tv_sec, changed.tv_nsec, born.tv_sec, born.tv_nsec},
	};
}

/*
 * The kernel grants a read lease only while nobody has the file open for writing. It is given back
 * at once, and meanwhile announces its loss with a signal that does nothing.
 */
static bool has_writer(int fd)
{
	if (fcntl(fd, F_SETSIG, SIGURG) != 0 || fcntl(fd, F_SETLEASE, F_RDLCK) != 0)
		return errno == EAGAIN;
	fcntl(fd, F_SETLEASE, F_UNLCK);
	return false;
}

/*
 * Whether every later change will show in the file's times. One within the same tick of the
 * filesystem's clock does not, and nor does a store to a mapped page that is dirty already.
 */
static bool is_settled(int fd, const struct ck_source *source)
{
	struct statx_timestamp changed = last_change(&source->status, source->evidence);
	double age =
		(double)ck_clock_wall() - ((double)changed.tv_sec * CK_SECOND + changed.tv_nsec);
	int64_t tick = changed.tv_nsec ? 50 * CK_MILLISECOND : 3 * CK_SECOND;

	return source->evidence != CK_EVIDENCE_NONE && age > (double)tick &&
	       (age > (double)CK_HOUR || !has_writer(fd));
}

static bool fail_changed(GError **error)
{
	return ck_fail(error, EAGAIN,
		       "it keeps changing while it is read; pause its writer, save a snapshot, or "
		       "use --exclude");
}

/* Reads on from the end of the stream. */
static bool read_up_to(struct ck_saving *saving, int fd, ck_stream *stream, uint64_t end,
		       GError **error)
{
	for (uint64_t at; (at = ck_stream_size(stream)) < end;) {
		size_t room;
		void *buffer = ck_stream_reserve(stream, end - at, &room);
		size_t size = MIN(room, end - at);
		ssize_t count = ck_io_read(fd, buffer, size, (off_t)at);

		if (count < 0)
			return ck_fail_errno(error, "cannot read it");
		if ((size_t)count < size)
			return fail_changed(error);
		ck_progress_add(saving->options->progress, 0, size);
		if (!ck_stream_advance(stream, size, error) ||
		    !ck_progress_check(saving->options->progress, error))
			return false;
	}
	return true;
}

static bool read_sparse(struct ck_saving *saving, int fd, ck_stream *stream, uint64_t size,
			GError **error)
{
	for (uint64_t at; (at = ck_stream_size(stream)) < size;) {
		off_t data = lseek(fd, (off_t)at, SEEK_DATA);
		if (data < 0 && errno != ENXIO)
			return ck_fail_errno(error, "cannot find its holes");

		uint64_t start = data < 0 ? size : MIN((uint64_t)data, size);
		ck_progress_add(saving->options->progress, 0, start - at);
		if (start > at && !ck_stream_hole(stream, start - at, error))
			return false;
		if (start == size)
			break;

		off_t hole = lseek(fd, data, SEEK_HOLE);
		if (hole <= data)
			return fail_changed(error);
		if (!read_up_to(saving, fd, stream, MIN((uint64_t)hole, size), error))
			return false;
	}
	return true;
}

static bool check_unchanged(int fd, const struct ck_source *source, GError **error)
{
	struct statx status;
	if (statx(fd, "", AT_EMPTY_PATH, CK_STATX, &status) != 0)
		return ck_fail_errno(error, "cannot examine it");

	struct ck_stamp before = stamp_of(&source->status, source->evidence);
	struct ck_stamp after = stamp_of(&status, source->evidence);
	return memcmp(&before, &after, sizeof(before)) == 0 || fail_changed(error);
}

/* EAGAIN if the file is not, from start to end, the one that `source` describes. */
static bool read_file(struct ck_saving *saving, int directory, struct ck_source *source,
		      GError **error)
{
	/* Without O_NONBLOCK, a FIFO that has taken the name would hang the save. */
	int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC |
		    (source->status.stx_uid == saving->user ? O_NOATIME : 0);
	CK_AUTO_FD int fd = openat(directory, source->name, flags);
	if (fd < 0)
		return ck_fail_errno(error, "cannot open it");
	if (saving->options->dry_run)
		return true;

	ck_entry *entry = source->entry;
	uint64_t size = source->status.stx_size;
	bool settled = is_settled(fd, source);
	bool sparse = source->status.stx_blocks * 512 < size;
	g_autoptr(ck_stream) stream = ck_stream_new(saving->claim);
	if (!ck_local_read_xattrs((struct ck_local){.fd = fd}, &entry->xattrs, error) ||
	    !(sparse ? read_sparse : read_up_to)(saving, fd, stream, size, error) ||
	    !check_unchanged(fd, source, error) ||
	    !ck_stream_finish(stream, &entry->content, error))
		return false;

	if (settled) {
		struct ck_stamp stamp = stamp_of(&source->status, source->evidence);
		struct ck_note note = {entry->content, entry->xattrs != NULL};
		ck_stat_cache_remember(saving->stat_cache, &stamp, &note);
	}
	return true;
}

static bool read_until_still(struct ck_saving *saving, int directory, struct ck_source *source,
			     GError **error)
{
	for (unsigned attempts = 1;; attempts++) {
		g_autoptr(GError) failure = NULL;
		if (read_file(saving, directory, source, &failure))
			return true;
		if (attempts == ATTEMPTS ||
		    !(ck_error_is(failure, EAGAIN) || ck_error_is(failure, ENOENT)))
			return ck_fail_with(error, failure);

		ck_clock_sleep(FIRST_PAUSE << attempts);
		if (statx(directory, source->name, AT_SYMLINK_NOFOLLOW, CK_STATX,
			  &source->status) != 0)
			return ck_fail_errno(error, "it vanished during the save");
		if (!S_ISREG(source->status.stx_mode))
			return fail_changed(error);
	}
}

static bool store_file(struct ck_saving *saving, const ck_assembly *directory,
		       struct ck_source *source, GError **error)
{
	const struct ck_save_options *options = saving->options;
	struct ck_stamp stamp = stamp_of(&source->status, source->evidence);
	struct ck_note note;

	if (source->status.stx_size > CK_CONTENT_SIZE_MAX)
		return ck_fail(error, EFBIG, "it is larger than 1 PiB");
	if (!options->reread && source->evidence != CK_EVIDENCE_NONE &&
	    ck_stat_cache_recall(saving->stat_cache, &stamp, saving->claim, &note)) {
		source->entry->content = note.content;
		ck_progress_add(options->progress, 0, note.content.size);
		/* Setting an extended attribute moves the ctime. */
		return (!note.has_xattrs && source->evidence == CK_EVIDENCE_CTIME) ||
		       ck_local_read_xattrs((struct ck_local){directory->fd, source->name},
					    &source->entry->xattrs, error);
	}

	if (!read_until_still(saving, directory->fd, source, error))
		return false;
	saving->files_read++;
	saving->bytes_read += source->status.stx_size;
	if (options->reading) {
		g_autofree char *path = g_build_filename(directory->path, source->name, NULL);
		options->reading(path, source->status.stx_size, options->context);
	}
	return true;
}

bool ck_save_file(struct ck_saving *saving, const ck_assembly *directory, struct ck_source *source,
		  GError **error)
{
	if (!store_file(saving, directory, source, error)) {
		g_autofree char *path = g_build_filename(directory->path, source->name, NULL);
		return ck_fail_within(error, "%s: ", path);
	}
	ck_save_describe(source->entry, &source->status);
	saving->bytes += source->status.stx_size;
	ck_progress_add(saving->options->progress, 1, 0);
	return ck_progress_check(saving->options->progress, error);
}
