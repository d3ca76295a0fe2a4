/* Where a restore writes, and how its result takes the destination's name. */
#include "core/ops/extract.h"

#include "core/format/checksum.h"
#include "core/util/scope.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/xattr.h>

#define STAGE_PREFIX ".ckptfs-restore-"

struct restoring {
	ck_repo *repo;
	ck_entry *entry;
	const struct ck_restore_options *options;
	struct ck_restore_report *report;
};

/* A private directory in `parent`, on the destination's filesystem. */
struct stage {
	int parent, fd;
	char name[sizeof(STAGE_PREFIX) + 16];
};

bool ck_check_whole(const char *path, const ck_entry *entry, GError **error)
{
	if (entry->directory.seal.state == CK_PARTIAL)
		return ck_fail(
			error, EINVAL,
			"%s is partial: files were deleted from it. `ckptfs undelete` brings "
			"it back whole, or name a path inside it",
			path);
	return !entry->write_failed ||
	       ck_fail(error, EIO, "%s is incomplete: the last write to it failed", path);
}

static bool fail_occupied(const char *destination, GError **error)
{
	return ck_fail(error, EEXIST,
		       "%s exists and is not an empty directory; choose another place, or use "
		       "--update or --overwrite",
		       destination);
}

/* Its name follows from the destination's, so a rerun clears what a killed restore left. */
static bool stage_open(struct stage *stage, int parent, const char *name, GError **error)
{
	stage->parent = parent;
	g_snprintf(stage->name, sizeof(stage->name), STAGE_PREFIX "%016" G_GINT64_MODIFIER "x",
		   ck_checksum(name, strlen(name)));

	bool made = mkdirat(parent, stage->name, S_IRWXU) == 0;
	CK_AUTO_FD int fd =
		made || errno == EEXIST ? ck_local_open_writable(parent, stage->name) : -1;
	if (fd < 0)
		return ck_fail_errno(error, "cannot create it");
	if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
		return ck_fail(error, EBUSY, "another restore is writing it");
	if (!made)
		return ck_local_remove(parent, stage->name, error) &&
		       stage_open(stage, parent, name, error);

	/* What it inherited from its parent is no part of the checkpoint. */
	fremovexattr(fd, "system.posix_acl_default");
	fremovexattr(fd, "system.posix_acl_access");
	fchmod(fd, S_IRWXU);
	stage->fd = g_steal_fd(&fd);
	return true;
}

static void stage_close(struct stage *stage)
{
	g_autoptr(GError) error = NULL;

	if (stage->fd >= 0 && *stage->name && !ck_local_remove(stage->parent, stage->name, &error))
		g_warning("%s", error->message);
	ck_close_fd(&stage->fd);
}

#define STAGE(name) struct stage name __attribute__((cleanup(stage_close))) = {.fd = -1}

static bool sync_if_asked(const struct restoring *restoring, int fd, GError **error)
{
	return !restoring->options->sync || syncfs(fd) == 0 ||
	       ck_fail_errno(error, "cannot sync %s", restoring->options->destination);
}

static bool extract(const struct restoring *restoring, int directory, const char *name, bool update,
		    GError **error)
{
	return ck_extract(restoring->repo, restoring->entry, directory, name, update,
			  restoring->options, restoring->report, error);
}

static bool apply_to_top(const struct restoring *restoring, int fd, bool bare, GError **error)
{
	return ck_local_apply((struct ck_local){.fd = fd}, restoring->entry, bare,
			      &restoring->report->losses, error) ||
	       ck_fail_within(error, "%s: ", restoring->options->destination);
}

static bool stage_fill(const struct restoring *restoring, struct stage *stage, int parent,
		       const char *name, GError **error)
{
	if (!stage_open(stage, parent, name, error))
		return ck_fail_within(error, "%s: ", restoring->options->destination);
	return extract(restoring, stage->fd, name, false, error) &&
	       ck_progress_check(restoring->options->progress, error);
}

/* The stage then is the directory, or holds the file. */
static bool stage_complete(const struct restoring *restoring, struct stage *stage, int parent,
			   const char *name, GError **error)
{
	return stage_fill(restoring, stage, parent, name, error) &&
	       (!S_ISDIR(restoring->entry->mode) ||
		apply_to_top(restoring, stage->fd, true, error)) &&
	       sync_if_asked(restoring, stage->fd, error);
}

/* NFS cannot refuse to replace, so there this looks first. */
static bool move_new(int from, const char *name, int to, const char *new_name)
{
	if (renameat2(from, name, to, new_name, RENAME_NOREPLACE) == 0)
		return true;
	if (errno != EINVAL)
		return false;
	if (faccessat(to, new_name, F_OK, AT_SYMLINK_NOFOLLOW) != 0)
		return renameat(from, name, to, new_name) == 0;
	errno = EEXIST;
	return false;
}

static bool fail_to_move(const struct restoring *restoring, GError **error)
{
	if (errno == EEXIST || errno == ENOTEMPTY || errno == ENOTDIR)
		return fail_occupied(restoring->options->destination, error);
	return ck_fail_errno(error, "cannot create %s", restoring->options->destination);
}

/* One rename makes it all appear. A directory replaces none but an empty one. */
static bool restore_beside(const struct restoring *restoring, int parent, const char *name,
			   GError **error)
{
	bool directory = S_ISDIR(restoring->entry->mode);
	STAGE(stage);

	if (!stage_complete(restoring, &stage, parent, name, error))
		return false;
	if (!(directory ? renameat(parent, stage.name, parent, name) == 0
			: move_new(stage.fd, name, parent, name)))
		return fail_to_move(restoring, error);
	if (directory)
		*stage.name = '\0';
	return sync_if_asked(restoring, stage.fd, error);
}

/* What was there ends up in the stage's place, or in the stage, and goes with it. */
static bool overwrite(const struct restoring *restoring, int parent, const char *name,
		      GError **error)
{
	const char *destination = restoring->options->destination;
	bool directory = S_ISDIR(restoring->entry->mode);
	CK_AUTO_FD int old = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	STAGE(stage);

	if (ck_local_is_mount_point(old))
		return ck_fail(error, EBUSY, "%s is a mount point, which only --update can change",
			       destination);
	if (!stage_complete(restoring, &stage, parent, name, error))
		return false;
	if ((directory ? renameat2(parent, stage.name, parent, name, RENAME_EXCHANGE)
		       : renameat(stage.fd, name, parent, name)) != 0)
		return ck_fail_errno(error,
				     "cannot swap %s for the new copy (--update needs no swap)",
				     destination);
	return sync_if_asked(restoring, stage.fd, error);
}

/* Moving a directory rewrites its "..", which takes the right to write in it. */
static bool move_up(const struct stage *stage, const char *name)
{
	struct stat status;

	if (move_new(stage->fd, name, stage->parent, name))
		return true;
	return errno == EACCES && fstatat(stage->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       fchmodat(stage->fd, name, S_IRWXU, 0) == 0 &&
	       move_new(stage->fd, name, stage->parent, name) &&
	       fchmodat(stage->parent, name, status.st_mode & ALLPERMS, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool fill_from_inside(const struct restoring *restoring, int fd, GError **error)
{
	STAGE(stage);

	if (!stage_fill(restoring, &stage, fd, "", error) ||
	    !sync_if_asked(restoring, stage.fd, error))
		return false;

	g_autoptr(GPtrArray) names = ck_local_list(stage.fd, error);
	for (unsigned moved = 0; names && moved < names->len; moved++) {
		const char *name = names->pdata[moved];
		if (move_up(&stage, name) ||
		    (strcmp(name, "lost+found") == 0 && renameat(stage.fd, name, fd, name) == 0))
			continue;
		fail_to_move(restoring, error);
		while (moved--)
			ck_local_remove(fd, names->pdata[moved], NULL);
		return false;
	}
	return names != NULL;
}

/* A rename cannot replace a mount point, and would strand the shell that sits in the directory. */
static bool can_be_replaced(int parent, int fd)
{
	struct stat status, here;

	return !ck_local_is_mount_point(fd) && faccessat(parent, ".", W_OK, AT_EACCESS) == 0 &&
	       fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
	       !(stat(".", &here) == 0 && here.st_dev == status.st_dev &&
		 here.st_ino == status.st_ino);
}

static bool restore_into_empty(const struct restoring *restoring, int parent, const char *name,
			       GError **error)
{
	const char *destination = restoring->options->destination;
	CK_AUTO_FD int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return fail_to_move(restoring, error);

	g_autoptr(GPtrArray) names = ck_local_list(fd, error);
	if (!names)
		return ck_fail_within(error, "%s: ", destination);
	/* A new volume has lost+found. */
	for (unsigned i = 0; i < names->len; i++)
		if (strcmp(names->pdata[i], "lost+found") != 0 &&
		    !g_str_has_prefix(names->pdata[i], STAGE_PREFIX))
			return fail_occupied(destination, error);

	if (!names->len && can_be_replaced(parent, fd))
		return restore_beside(restoring, parent, name, error);
	return fill_from_inside(restoring, fd, error) &&
	       apply_to_top(restoring, fd, false, error) && sync_if_asked(restoring, fd, error);
}

/* Whether `inner` is `outer` or lies beneath it. False if either is absent. */
static bool is_within(const char *inner, const char *outer)
{
	g_autofree char *real_inner = realpath(inner, NULL);
	g_autofree char *real_outer = realpath(outer, NULL);
	if (!real_inner || !real_outer)
		return false;

	g_autofree char *below = g_build_filename(real_inner, "/", NULL);
	g_autofree char *above = g_build_filename(real_outer, "/", NULL);
	return g_str_has_prefix(below, above);
}

static bool check_spares(const char *destination, const char *own, GError **error)
{
	return !is_within(own, destination) ||
	       ck_fail(error, EINVAL,
		       "%s holds the repository or its cache, %s, which would be removed",
		       destination, own);
}

static bool check_spares_own(const struct restoring *restoring, const char *path, GError **error)
{
	const char *repository = ck_store_directory(restoring->repo->data.store);
	g_autofree char *parent = g_path_get_dirname(path);

	for (const char *const *at = restoring->options->cache_directories; at && *at; at++)
		if (!check_spares(path, *at, error))
			return false;
	if (repository && is_within(parent, repository))
		return ck_fail(error, EINVAL, "%s is inside the repository; choose another place",
			       path);
	return !repository || check_spares(path, repository, error);
}

static bool update(const struct restoring *restoring, int parent, const char *name, GError **error)
{
	const struct ck_restore_options *options = restoring->options;
	bool directory = S_ISDIR(restoring->entry->mode);

	CK_AUTO_FD int fd = directory ? ck_local_open_writable(parent, name)
				      : openat(parent, ".", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return ck_fail_errno(error, "cannot update %s", options->destination);
	if (!extract(restoring, fd, name, true, error))
		return ck_fail_within(error, "the update is unfinished: ");
	return (!directory || apply_to_top(restoring, fd, false, error)) &&
	       sync_if_asked(restoring, fd, error);
}

/* `path` is the destination; if that is a directory, absolute and without symlinks. */
static bool restore_to(const struct restoring *restoring, const char *path, GError **error)
{
	const char *destination = restoring->options->destination;
	g_autofree char *above = g_path_get_dirname(path);
	g_autofree char *name = g_path_get_basename(path);
	CK_AUTO_FD int parent = open(above, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat status;

	if (parent < 0)
		return ck_fail_errno(error, "cannot create %s", destination);
	if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return errno == ENOENT ? restore_beside(restoring, parent, name, error)
				       : ck_fail_errno(error, "cannot create %s", destination);
	if (S_ISDIR(status.st_mode) != S_ISDIR(restoring->entry->mode))
		return ck_fail(error, EEXIST, "%s exists and is %s directory; choose another place",
			       destination, S_ISDIR(status.st_mode) ? "a" : "not a");
	if (restoring->options->update || restoring->options->overwrite)
		return check_spares_own(restoring, path, error) &&
		       (restoring->options->update ? update : overwrite)(restoring, parent, name,
									 error);
	if (S_ISDIR(status.st_mode))
		return restore_into_empty(restoring, parent, name, error);
	return fail_occupied(destination, error);
}

/* Adds the directories that it makes to `made`, innermost first. Using `path` reveals a failure. */
static void make_parents(const char *path, GPtrArray *made)
{
	g_autofree char *parent = g_path_get_dirname(path);

	if (access(parent, F_OK) == 0 || errno != ENOENT || strcmp(parent, path) == 0)
		return;
	make_parents(parent, made);
	if (mkdir(parent, ACCESSPERMS) == 0)
		g_ptr_array_insert(made, 0, g_steal_pointer(&parent));
}

bool ck_restore(ck_repo *repo, ck_entry *entry, const struct ck_restore_options *options,
		struct ck_restore_report *report, GError **error)
{
	if (!*options->destination)
		return ck_fail(error, EINVAL, "the destination is empty");
	if (!ck_check_whole(options->path, entry, error) || !ck_tree_check_size(entry, error))
		return false;

	bool goes_inside =
		!S_ISDIR(entry->mode) && (g_str_has_suffix(options->destination, "/") ||
					  g_file_test(options->destination, G_FILE_TEST_IS_DIR));
	g_autofree char *destination =
		g_build_filename(options->destination, goes_inside ? entry->name : NULL, NULL);
	for (size_t end = strlen(destination); end > 1 && destination[end - 1] == '/';)
		destination[--end] = '\0';

	struct ck_restore_options resolved = *options;
	resolved.destination = destination;
	struct restoring restoring = {repo, entry, &resolved, report};
	struct ck_totals totals = ck_entry_totals(entry);
	g_autoptr(GPtrArray) made = g_ptr_array_new_with_free_func(g_free);

	ck_progress_expect(options->progress, totals.files, totals.bytes);
	make_parents(destination, made);

	g_autofree char *real =
		g_file_test(destination, G_FILE_TEST_IS_DIR) ? realpath(destination, NULL) : NULL;
	if (restore_to(&restoring, real ? real : destination, error))
		return true;
	for (unsigned i = 0; i < made->len; i++)
		rmdir(made->pdata[i]);
	return false;
}
