#include "core/ops/extract.h"

#include "core/data/extents.h"
#include "core/data/flow.h"
#include "core/ops/patch.h"
#include "core/util/scope.h"

#include <fcntl.h>
#include <sys/statvfs.h>

/* Of files and directories that wait for the flow; well under the usual limit of 1,024. */
#define DESCRIPTORS_MAX 384
#define RESERVE_STEP (2 * CK_MIB)
#define HUGE_FILE (64 * CK_GIB)
/* A filesystem that compresses can hold more than its size. */
#define COMPRESSION_MAX 100

struct extraction {
	ck_repo *repo;
	const struct ck_restore_options *options;
	struct ck_restore_report *report;
	bool update;
	ck_flow *flow;
	int top;
	struct folder *folder;	 /* that the walk is in */
	GHashTable *first_names; /* by link id: struct first_name */
	GHashTable *kept_inodes; /* existing files with several names that stand for an entry */
	uint64_t checkpoints;	 /* that the walk has entered */
	atomic_uint descriptors;
};

/* Gets its attributes from the last to let go, since those may forbid writing in it. */
struct folder {
	struct extraction *extraction;
	struct folder *parent; /* only while the walk is in it */
	ck_entry *entry;       /* NULL leaves it as it is */
	char *path;	       /* from the top */
	uint64_t checkpoint;   /* the number of the one that it is in, or 0 */
	int fd;
	atomic_uint holds;
};

struct file {
	struct folder *folder;
	ck_entry *entry;
	GArray *patch;		     /* NULL writes everything */
	uint64_t run_start, run_end; /* the data that the walk has passed and not yet reserved */
	pthread_mutex_t lock;	     /* guards the rest */
	int fd;			     /* -1 until it is needed, so that many threads create files */
	uint64_t written, end;
};

struct first_name {
	uint64_t link_id;
	uint64_t checkpoint; /* link ids repeat from one checkpoint to the next */
	struct ck_content content;
	uint32_t mode;
	char path[];
};

static bool fail_at(const struct folder *folder, const char *name, GError **error)
{
	const struct ck_restore_options *options = folder->extraction->options;
	g_autofree char *path = g_build_filename(options->destination, folder->path,
						 folder->entry ? name : NULL, NULL);

	return ck_fail_within(error, "%s: ", path);
}

static void push_folder(struct extraction *extraction, ck_entry *entry, const char *path, int fd)
{
	struct folder *folder = g_new(struct folder, 1);
	uint64_t checkpoint = extraction->folder ? extraction->folder->checkpoint : 0;

	if (entry && ck_entry_is_checkpoint(entry))
		checkpoint = ++extraction->checkpoints;
	*folder = (struct folder){
		.extraction = extraction,
		.parent = extraction->folder,
		.entry = entry ? ck_entry_ref(entry) : NULL,
		.path = g_strdup(path),
		.checkpoint = checkpoint,
		.fd = fd,
		.holds = 1,
	};
	extraction->folder = folder;
}

static bool apply(struct extraction *extraction, struct ck_local file, const ck_entry *entry,
		  GError **error)
{
	return ck_local_apply(file, entry, !extraction->update, &extraction->report->losses, error);
}

/* The top gets its attributes at the very end, so that it stays private until then. */
static bool release_folder(struct folder *folder, bool done, GError **error)
{
	if (--folder->holds)
		return done;

	struct extraction *extraction = folder->extraction;
	if (*folder->path) {
		done = done && (apply(extraction, (struct ck_local){.fd = folder->fd},
				      folder->entry, error) ||
				fail_at(folder, NULL, error));
		close(folder->fd);
	}
	extraction->descriptors--;
	g_clear_pointer(&folder->entry, ck_entry_unref);
	g_free(folder->path);
	g_free(folder);
	return done;
}

static bool pop_folder(struct extraction *extraction, bool done, GError **error)
{
	struct folder *folder = extraction->folder;

	extraction->folder = folder->parent;
	extraction->descriptors++;
	return release_folder(folder, done, error);
}

static bool create_file(struct file *file, GError **error)
{
	CK_LOCK(&file->lock);
	if (file->fd >= 0)
		return true;

	/* Where nobody else can look, the final mode at once saves a call. */
	struct extraction *extraction = file->folder->extraction;
	mode_t mode =
		extraction->update || file->entry->xattrs ? 0600 : file->entry->mode & ACCESSPERMS;
	file->fd = openat(file->folder->fd, file->entry->name,
			  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (file->fd < 0)
		return ck_fail_errno(error, "cannot create it");
	extraction->descriptors++;
	return true;
}

static bool write_pieces(int fd, uint64_t *offset, const struct iovec *pieces, size_t count)
{
	while (count) {
		ssize_t done = pwritev(fd, pieces, (int)MIN(count, IOV_MAX), (off_t)*offset);
		if (done < 0 && errno != EINTR)
			return false;
		for (; count && done >= (ssize_t)pieces->iov_len; pieces++, count--) {
			*offset += pieces->iov_len;
			done -= (ssize_t)pieces->iov_len;
		}
		if (done > 0) {
			if (!ck_io_write(fd, pieces->iov_base, pieces->iov_len, (off_t)*offset))
				return false;
			*offset += pieces->iov_len;
			pieces++;
			count--;
		}
	}
	return true;
}

static bool write_file(void *context, uint64_t offset, const struct iovec *pieces, size_t count,
		       GError **error)
{
	struct file *file = context;
	struct ck_progress *progress = file->folder->extraction->options->progress;
	uint64_t end = offset;

	if (!ck_progress_check(progress, error))
		return false;
	if (!create_file(file, error))
		return fail_at(file->folder, file->entry->name, error);

	/* The kernel takes one file's writes in turn anyway, but spins while it waits. */
	CK_LOCK(&file->lock);
	if (!write_pieces(file->fd, &end, pieces, count)) {
		ck_fail_errno(error, "cannot write it");
		return fail_at(file->folder, file->entry->name, error);
	}
	ck_progress_add(progress, 0, end - offset);
	file->written += end - offset;
	file->end = MAX(file->end, end);
	return true;
}

static bool complete_file(struct file *file, GError **error)
{
	struct extraction *extraction = file->folder->extraction;
	uint64_t size = file->entry->content.size;

	if (!create_file(file, error))
		return false;
	if (!file->patch && file->end < size && ftruncate(file->fd, (off_t)size) != 0)
		return ck_fail_errno(error, "cannot write it");
	if (!apply(extraction, (struct ck_local){.fd = file->fd}, file->entry, error))
		return false;
	extraction->report->bytes_written += file->written;
	ck_progress_add(extraction->options->progress, 1, size - file->written);
	return true;
}

static bool close_file(void *context, bool whole, GError **error)
{
	g_autofree struct file *file = context;
	bool done = !whole || complete_file(file, error);

	if (file->fd >= 0) {
		if (close(file->fd) != 0 && whole && done)
			done = ck_fail_errno(error, "cannot write it");
		file->folder->extraction->descriptors--;
	}
	if (!done)
		fail_at(file->folder, file->entry->name, error);
	g_clear_pointer(&file->patch, g_array_unref);
	ck_entry_unref(file->entry);
	return release_folder(file->folder, whole && done, error) || !whole;
}

/* Writing is a third faster into space that is reserved. Any error is left for the write. */
static void reserve(struct file *file, const struct ck_extent *extent)
{
	if (extent->offset != file->run_end)
		file->run_start = extent->offset;
	file->run_end = extent->offset + extent->size;
	if (file->run_end - file->run_start < RESERVE_STEP || !create_file(file, NULL))
		return;
	fallocate(file->fd, FALLOC_FL_KEEP_SIZE, (off_t)file->run_start,
		  (off_t)(file->run_end - file->run_start));
	file->run_start = file->run_end;
}

static bool wants_extent(void *context, const struct ck_extent *extent)
{
	struct file *file = context;

	if (file->patch)
		return ck_patch_has(file->patch, extent);
	reserve(file, extent);
	return true;
}

static const struct ck_flow_sink sink = {write_file, close_file, wants_extent, false};

static bool limit_descriptors(struct extraction *extraction, GError **error)
{
	if (extraction->descriptors < DESCRIPTORS_MAX)
		return true;
	if (!ck_flow_finish(extraction->flow, error))
		return false;
	ck_flow_free(extraction->flow);
	extraction->flow = ck_flow_new(extraction->repo->reader, &sink);
	return true;
}

/* Its other names, which may lie outside the destination, must see no change. */
static bool may_keep_shared(struct extraction *extraction, const struct stat *status,
			    const ck_entry *entry, const GArray *patch)
{
	return !patch->len && (uint64_t)status->st_size == entry->content.size &&
	       status->st_mode == entry->mode && status->st_uid == entry->uid &&
	       status->st_gid == entry->gid && status->st_mtim.tv_sec == entry->mtime.tv_sec &&
	       status->st_mtim.tv_nsec == entry->mtime.tv_nsec &&
	       g_hash_table_add(extraction->kept_inodes,
				g_memdup2(&status->st_ino, sizeof(status->st_ino)));
}

/* Gives `file` a descriptor and a patch if the existing file can be kept, and else removes that. */
static bool examine_existing(struct extraction *extraction, struct file *file, GError **error)
{
	const ck_entry *entry = file->entry;
	int directory = file->folder->fd, flags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
	struct stat status;

	if (fstatat(directory, entry->name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
	    !S_ISREG(status.st_mode))
		return ck_local_remove(directory, entry->name, error);

	CK_AUTO_FD int fd = openat(directory, entry->name, O_RDONLY | flags);
	if (fd < 0)
		return ck_local_remove(directory, entry->name, error);
	g_autoptr(GArray) patch = ck_patch_find(extraction->repo, fd, &entry->content,
						extraction->options->progress, error);
	if (!patch)
		return false;

	bool keep = status.st_nlink == 1 || may_keep_shared(extraction, &status, entry, patch);
	if (keep && (patch->len || (uint64_t)status.st_size != entry->content.size)) {
		ck_close_fd(&fd);
		fd = openat(directory, entry->name, O_WRONLY | flags);
		keep = fd >= 0 && ck_patch_prepare(patch, fd, entry->content.size);
	}
	if (!keep)
		return ck_local_remove(directory, entry->name, error);
	file->fd = g_steal_fd(&fd);
	file->patch = g_steal_pointer(&patch);
	extraction->descriptors++;
	return true;
}

static bool check_room(struct extraction *extraction, const ck_entry *entry, GError **error)
{
	struct statvfs disk;
	uint64_t bytes;

	if (entry->content.size < HUGE_FILE || fstatvfs(extraction->folder->fd, &disk) != 0 ||
	    !disk.f_blocks)
		return true;
	return ck_extents_measure(extraction->repo->reader, &entry->content, &bytes, error) &&
	       (bytes / COMPRESSION_MAX / disk.f_frsize <= disk.f_blocks ||
		ck_fail(error, ENOSPC, "it is far larger than the whole filesystem"));
}

static bool add_file(struct extraction *extraction, const char *path, ck_entry *entry,
		     GError **error)
{
	struct folder *folder = extraction->folder;
	struct file *file = g_new(struct file, 1);

	*file = (struct file){.folder = folder, .entry = ck_entry_ref(entry), .fd = -1};
	pthread_mutex_init(&file->lock, NULL);
	folder->holds++;
	/* A file with more names must exist before the walk reaches them. */
	if (!check_room(extraction, entry, error) ||
	    (extraction->update && !examine_existing(extraction, file, error)) ||
	    (entry->link_id && !create_file(file, error))) {
		close_file(file, false, NULL);
		return fail_at(folder, entry->name, error);
	}
	return ck_flow_add(extraction->flow, path, &entry->content, file, error);
}

static bool add_special(struct extraction *extraction, const ck_entry *entry, GError **error)
{
	int directory = extraction->folder->fd;

	ck_progress_add(extraction->options->progress, 1, 0);
	if (extraction->update && !ck_local_remove(directory, entry->name, error))
		return false;
	if ((S_ISLNK(entry->mode) ? symlinkat(entry->target, directory, entry->name)
				  : mknodat(directory, entry->name, (entry->mode & S_IFMT) | 0600,
					    entry->device)) == 0)
		return apply(extraction, (struct ck_local){directory, entry->name}, entry, error);
	if (errno != EPERM || !(S_ISCHR(entry->mode) || S_ISBLK(entry->mode)))
		return ck_fail_errno(error, "cannot create it");
	extraction->report->losses.devices++;
	return true;
}

static void note_first_name(struct extraction *extraction, const ck_entry *entry)
{
	g_autofree char *path = ck_path_join(extraction->folder->path, entry->name);
	size_t size = strlen(path) + 1;
	struct first_name *first = g_malloc(sizeof(*first) + size);

	*first = (struct first_name){entry->link_id, extraction->folder->checkpoint, entry->content,
				     entry->mode};
	memcpy(first->path, path, size);
	g_hash_table_add(extraction->first_names, first);
}

/* False if the entry has to be written: it is the first of its names, or cannot be linked. */
static bool link_to_first_name(struct extraction *extraction, const ck_entry *entry)
{
	const struct first_name *first =
		g_hash_table_lookup(extraction->first_names, &entry->link_id);
	int directory = extraction->folder->fd;

	if (!first || first->checkpoint != extraction->folder->checkpoint ||
	    first->mode != entry->mode || first->content.size != entry->content.size ||
	    !ck_id_equal(&first->content.id, &entry->content.id)) {
		note_first_name(extraction, entry);
		return false;
	}
	if ((extraction->update && !ck_local_remove(directory, entry->name, NULL)) ||
	    linkat(extraction->top, first->path, directory, entry->name, 0) != 0) {
		extraction->report->losses.links++;
		return false;
	}
	ck_progress_add(extraction->options->progress, 1, entry->content.size);
	return true;
}

static bool remove_strangers(struct extraction *extraction, GError **error)
{
	const struct folder *folder = extraction->folder;
	g_autoptr(GPtrArray) names = ck_local_list(folder->fd, error);
	if (!names)
		return false;

	for (unsigned i = 0; i < names->len; i++) {
		g_autoptr(GError) absence = NULL;
		g_autoptr(ck_entry) entry = ck_tree_child(extraction->repo->tree, folder->entry,
							  names->pdata[i], &absence);
		if (entry || (!*folder->path && strcmp(names->pdata[i], "lost+found") == 0))
			continue;
		if (!ck_error_is(absence, ENOENT))
			return ck_fail_with(error, absence);
		if (!ck_local_remove(folder->fd, names->pdata[i], error))
			return false;
		extraction->report->removed++;
	}
	return true;
}

static bool add_directory(struct extraction *extraction, ck_entry *entry, GError **error)
{
	int parent = extraction->folder->fd;
	int fd = extraction->update ? ck_local_open_writable(parent, entry->name) : -1;

	if (fd < 0 && extraction->update) {
		if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
			return ck_fail_errno(error, "cannot open it");
		if (!ck_local_remove(parent, entry->name, error))
			return false;
	}
	if (fd < 0 && mkdirat(parent, entry->name, S_IRWXU) == 0)
		fd = openat(parent, entry->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return ck_fail_errno(error, "cannot create it");

	g_autofree char *path = ck_path_join(extraction->folder->path, entry->name);
	push_folder(extraction, entry, path, fd);
	return !extraction->update || remove_strangers(extraction, error);
}

static bool add_entry(struct extraction *extraction, const char *path, ck_entry *entry,
		      GError **error)
{
	const struct folder *folder = extraction->folder;

	if (!ck_progress_check(extraction->options->progress, error) ||
	    !ck_check_whole(path, entry, error) || !limit_descriptors(extraction, error))
		return false;
	if (S_ISDIR(entry->mode))
		return add_directory(extraction, entry, error) ||
		       fail_at(folder, entry->name, error);
	if (entry->link_id && link_to_first_name(extraction, entry))
		return true;
	if (S_ISREG(entry->mode))
		return add_file(extraction, path, entry, error);
	return add_special(extraction, entry, error) || fail_at(folder, entry->name, error);
}

static enum ck_walk enter(const char *path, ck_entry *entry, void *context, GError **error)
{
	return add_entry(context, path, entry, error) ? CK_WALK_ON : CK_WALK_FAIL;
}

static bool leave(const char *path, ck_entry *directory, void *context, GError **error)
{
	return pop_folder(context, true, error);
}

static bool extract_directory(struct extraction *extraction, ck_entry *entry, GError **error)
{
	struct ck_visitor visitor = {enter, leave, extraction};
	const struct folder *top = extraction->folder;

	if (extraction->update && !remove_strangers(extraction, error))
		return fail_at(top, NULL, error);
	return ck_tree_walk(extraction->repo->tree, entry, extraction->options->path, &visitor,
			    error) &&
	       ck_flow_finish(extraction->flow, error);
}

bool ck_extract(ck_repo *repo, ck_entry *entry, int directory, const char *name, bool update,
		const struct ck_restore_options *options, struct ck_restore_report *report,
		GError **error)
{
	g_autoptr(GHashTable) first_names =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	g_autoptr(GHashTable) kept_inodes =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	struct extraction extraction = {
		.repo = repo,
		.options = options,
		.report = report,
		.update = update,
		.flow = ck_flow_new(repo->reader, &sink),
		.top = directory,
		.first_names = first_names,
		.kept_inodes = kept_inodes,
	};
	bool done;

	push_folder(&extraction, S_ISDIR(entry->mode) ? entry : NULL, "", directory);
	if (S_ISDIR(entry->mode)) {
		done = extract_directory(&extraction, entry, error);
	} else {
		g_autoptr(ck_entry) renamed = ck_entry_copy(entry, name);
		done = add_entry(&extraction, options->path, renamed, error) &&
		       ck_flow_finish(extraction.flow, error);
	}
	ck_flow_free(extraction.flow);
	while (extraction.folder)
		pop_folder(&extraction, false, NULL);
	return done;
}
