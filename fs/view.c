#include "fs/view.h"

#include "core/format/checksum.h"
#include "core/util/scope.h"

#include <fcntl.h>

#define EXCUSE_WAIT (250 * CK_MILLISECOND)

bool ck_view_refresh(ck_view *view, int64_t max_age, GError **error)
{
	return view->repo->offline || ck_log_refresh(view->repo->data.log, max_age, error);
}

/* An asynchronous mount is the only writer, so it need not catch others' work at once. */
static bool catch_up(ck_view *view, GError **error)
{
	return ck_view_refresh(view, view->options->async ? CK_MAX_AGE : 0, error);
}

void ck_view_excuse(ck_view *view)
{
	view->excused_at = ck_clock_steady();
}

bool ck_view_is_in_doubt(ck_view *view)
{
	int64_t doubted_at = view->doubted_at;

	if (!doubted_at || ck_clock_steady() - doubted_at < EXCUSE_WAIT)
		return false;
	view->doubted_at = 0;
	return view->excused_at < doubted_at - CK_MAX_AGE;
}

/* Commands such as `status` come in through the top, and matter most when the store is down. */
static bool refresh_for(ck_view *view, const ck_entry *entry, bool is_top, GError **error)
{
	if (!is_top && !ck_entry_totals(entry).checkpoints)
		return ck_view_refresh(view, CK_MAX_AGE, error);
	if (ck_clock_wall() - ck_log_head(view->repo->data.log).confirmed_at > 2 * CK_MAX_AGE)
		atomic_compare_exchange_strong(&view->doubted_at, &(int64_t){0}, ck_clock_steady());
	return true;
}

/* A seal that is only queued may yet fail, and its directories cannot be read as a snapshot. */
static bool is_committed(ck_view *view, const char *path, const ck_entry *entry)
{
	g_autoptr(ck_entry) top = ck_repo_top(view->repo, CK_LIVE, NULL);
	g_autoptr(ck_entry) stored = top ? ck_tree_find(view->repo->tree, top, path, NULL) : NULL;

	return stored && stored->directory.seal.state == entry->directory.seal.state &&
	       stored->directory.seal.time == entry->directory.seal.time &&
	       ck_id_equal(&stored->content.id, &entry->content.id);
}

static void note_seal(ck_view *view, const char *path, ck_sighting *seen)
{
	if (seen->entry->directory.seal.state == CK_SEALED && is_committed(view, path, seen->entry))
		seen->how = CK_SEEN_COMMITTED_SEAL;
}

static ck_sighting begin_sighting(ck_view *view, const ck_spot *spot)
{
	if (spot->snapshot)
		return (ck_sighting){NULL, spot->epoch, CK_SEEN_IN_SNAPSHOT};
	return (ck_sighting){NULL, ck_log_head(view->repo->data.log).epoch, CK_SEEN_LIVE};
}

bool ck_view_find(ck_view *view, const ck_spot *spot, ck_sighting *seen, GError **error)
{
	ck_sighting_clear(seen);
	if (!spot->path)
		return ck_fail(error, ENOENT, "it was removed");

	*seen = begin_sighting(view, spot);
	if (spot->snapshot)
		seen->entry = ck_tree_find(view->repo->tree, spot->snapshot, spot->within, error);
	else if ((seen->entry = ck_txn_find(view->repo->txn, spot->path, error)))
		note_seal(view, spot->path, seen);
	return seen->entry;
}

enum ck_seal_state ck_view_seal_above(ck_view *view, const char *path)
{
	for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
		g_autofree char *above = g_strndup(path, slash - path);
		g_autoptr(ck_entry) entry = ck_txn_find(view->repo->txn, above, NULL);

		if (entry && ck_entry_is_checkpoint(entry))
			return entry->directory.seal.state;
	}
	return CK_UNSEALED;
}

static bool is_in_tree(ck_view *view, ck_inode *checkpoint, int64_t sealed_at)
{
	g_auto(ck_spot) spot = ck_inode_locate(checkpoint, NULL);
	g_autoptr(ck_entry) live = spot.path ? ck_txn_find(view->repo->txn, spot.path, NULL) : NULL;

	if (!live)
		return false;
	if (ck_entry_is_checkpoint(live))
		return live->directory.seal.time == sealed_at;
	return ck_view_seal_above(view, spot.path) != CK_UNSEALED;
}

bool ck_view_check_checkpoint(ck_view *view, ck_inode *inode, GError **error)
{
	g_auto(ck_sighting) seen = ck_inode_recall(inode);
	g_autoptr(ck_inode) parent = ck_inode_parent(inode, NULL);

	if (seen.entry && ck_entry_is_checkpoint(seen.entry))
		return is_in_tree(view, inode, seen.entry->directory.seal.time) ||
		       ck_fail(error, ESTALE, "the checkpoint was removed or replaced");
	return !parent || ck_view_check_checkpoint(view, parent, error);
}

static bool is_absence(const GError *error)
{
	return ck_error_is(error, ENOENT) || ck_error_is(error, ENOTDIR);
}

/* Finding nothing is no error, and leaves no entry. */
static bool search(ck_view *view, const ck_spot *spot, ck_sighting *seen, GError **error)
{
	g_autoptr(GError) failure = NULL;

	return ck_view_find(view, spot, seen, &failure) || is_absence(failure) ||
	       ck_fail_with(error, failure);
}

static ck_inode *find_child(ck_view *view, ck_inode *parent, const char *name, ck_sighting *seen,
			    GError **error)
{
	CK_READ_LOCK(&view->lock);
	g_auto(ck_spot) spot = ck_inode_locate(parent, name);

	return ck_view_find(view, &spot, seen, error) ? ck_inode_adopt(parent, name, seen) : NULL;
}

ck_inode *ck_view_lookup(ck_view *view, ck_inode *parent, const char *name, ck_sighting *seen,
			 GError **error)
{
	g_auto(ck_spot) spot = ck_inode_locate(parent, name);

	if (!ck_name_check(name, error) || !search(view, &spot, seen, error))
		return NULL;
	if (spot.snapshot) {
		ck_inode *inode = seen->entry ? ck_inode_adopt(parent, name, seen) : NULL;

		ck_view_excuse(view);
		if (inode)
			return inode;
		if (!seen->entry) {
			ck_fail(error, ENOENT, "no such name");
			return NULL;
		}
	} else if (seen->entry ? !refresh_for(view, seen->entry, false, error)
			       : !catch_up(view, error)) {
		return NULL;
	}
	return find_child(view, parent, name, seen, error);
}

/* A checkpoint's own inode is checked against the live tree, and those within against it. */
static ck_spot locate_by_name(ck_inode *inode)
{
	g_autofree char *name = NULL;
	g_autoptr(ck_inode) parent = ck_inode_parent(inode, &name);

	return ck_inode_locate(parent ?: inode, parent ? name : NULL);
}

static bool check_inode(ck_view *view, ck_inode *inode, const ck_spot *spot, ck_sighting *seen,
			GError **error)
{
	if (!search(view, spot, seen, error))
		return false;

	bool current = ck_inode_confirm(inode, seen);
	if (current && seen->how == CK_SEEN_IN_SNAPSHOT)
		return true;
	ck_sighting_clear(seen);
	*seen = ck_inode_recall(inode);
	return seen->entry || ck_fail(error, ESTALE, "another host has removed it");
}

bool ck_view_look(ck_view *view, ck_inode *inode, ck_sighting *seen, GError **error)
{
	g_auto(ck_spot) spot = locate_by_name(inode);

	if (spot.snapshot)
		return check_inode(view, inode, &spot, seen, error);

	CK_READ_LOCK(&view->lock);
	g_auto(ck_spot) held = locate_by_name(inode);
	return check_inode(view, inode, &held, seen, error);
}

bool ck_view_recall(ck_view *view, ck_inode *inode, ck_sighting *seen, GError **error)
{
	ck_sighting_clear(seen);
	*seen = ck_inode_recall(inode);
	return seen->entry || ck_view_look(view, inode, seen, error);
}

/* Whoever has a file open keeps what they opened, whatever the store says. */
static bool needs_no_store(ck_view *view, ck_inode *inode)
{
	g_auto(ck_spot) spot = ck_inode_locate(inode, NULL);

	if (spot.snapshot || !ck_inode_is_current(inode))
		return true;
	if (!ck_inode_open(inode, &view->files, NULL, false))
		return false;
	ck_inode_close(inode, false);
	return true;
}

bool ck_view_stat(ck_view *view, ck_inode *inode, ck_sighting *seen, GError **error)
{
	g_autoptr(ck_inode) parent = ck_inode_parent(inode, NULL);

	return ck_view_look(view, inode, seen, error) &&
	       (needs_no_store(view, inode) || (refresh_for(view, seen->entry, !parent, error) &&
						ck_view_look(view, inode, seen, error)));
}

/* txn has the last word. Asking now lets a program hear of it from open(2), where it listens. */
static bool check_writable(ck_view *view, const ck_spot *spot, const ck_entry *entry,
			   GError **error)
{
	if (spot->snapshot || ck_view_seal_above(view, spot->path) != CK_UNSEALED)
		return ck_fail(error, EROFS, "it is in a checkpoint");
	return !entry->link_id || ck_fail(error, EPERM, "a hard link cannot be written in place");
}

static struct ck_open *open_live(ck_view *view, ck_inode *inode, bool writer, bool as_it_was,
				 GError **error)
{
	CK_READ_LOCK(&view->lock);
	g_auto(ck_spot) spot = ck_inode_locate(inode, NULL);
	g_auto(ck_sighting) seen = {0};

	if (!check_inode(view, inode, &spot, &seen, error))
		return NULL;
	if (spot.path && !as_it_was && !ck_inode_is_current(inode)) {
		ck_fail(error, ESTALE, "another host has replaced it");
		return NULL;
	}
	if (writer && spot.path &&
	    !(ck_view_check_checkpoint(view, inode, error) &&
	      check_writable(view, &spot, seen.entry, error)))
		return NULL;
	return ck_inode_open(inode, &view->files, &seen, writer);
}

struct ck_open *ck_view_open(ck_view *view, ck_inode *inode, int access, pid_t thread,
			     GError **error)
{
	bool writer = access != O_RDONLY;
	g_auto(ck_spot) spot = ck_inode_locate(inode, NULL);
	g_auto(ck_sighting) seen = {0};

	if (spot.snapshot && !writer) {
		ck_view_excuse(view);
		return check_inode(view, inode, &spot, &seen, error)
			       ? ck_inode_open(inode, &view->files, &seen, false)
			       : NULL;
	}

	/*
	 * The kernel tries again only once, so a second try must not lose another race. It need
	 * not: its lookup came after the first try's refresh, and so after the call began.
	 */
	_Atomic uint64_t *slot = &view->reopening[(unsigned)thread % G_N_ELEMENTS(view->reopening)];
	uint64_t ticket = spot.path ? ck_checksum(spot.path, strlen(spot.path)) ^ thread : 0;
	bool again = atomic_compare_exchange_strong(slot, &(uint64_t){ticket}, 0);
	/* A checkpoint may be gone by now. But readers such as SQLite try O_RDWR first. */
	if (!again && (!spot.snapshot || access == O_WRONLY) && !catch_up(view, error))
		return NULL;

	g_autoptr(GError) failure = NULL;
	struct ck_open *open = open_live(view, inode, writer, again, &failure);
	if (ck_error_is(failure, ESTALE) && search(view, &spot, &seen, NULL) && seen.entry)
		*slot = ticket;
	if (!open)
		g_propagate_error(error, g_steal_pointer(&failure));
	return open;
}

static GPtrArray *list_children(ck_view *view, const ck_spot *spot, const char *after, size_t most,
				GError **error)
{
	g_auto(ck_sighting) seen = {0};

	if (!spot->path)
		return ck_entries_new();
	if (!spot->snapshot)
		return ck_txn_list(view->repo->txn, spot->path, after, most, error);
	return ck_view_find(view, spot, &seen, error)
		       ? ck_tree_list(view->repo->tree, seen.entry, after, most, error)
		       : NULL;
}

static bool list_at(ck_view *view, ck_inode *directory, const ck_spot *spot, const char *after,
		    size_t most, ck_child_fn *visit, void *context, GError **error)
{
	ck_sighting start = begin_sighting(view, spot);
	g_autoptr(GPtrArray) children = list_children(view, spot, after, most, error);

	for (size_t i = 0; children && i < children->len; i++) {
		ck_sighting seen = {children->pdata[i], start.epoch, start.how};

		if (!spot->snapshot && ck_entry_is_checkpoint(seen.entry)) {
			g_autofree char *path = ck_path_join(spot->path, seen.entry->name);

			note_seal(view, path, &seen);
		}

		ck_inode *inode = ck_inode_adopt(directory, seen.entry->name, &seen);
		if (!inode)
			return i ||
			       ck_view_list(view, directory, after, most, visit, context, error);
		if (!visit(inode, &seen, context))
			break;
	}
	return children;
}

bool ck_view_list(ck_view *view, ck_inode *directory, const char *after, size_t most,
		  ck_child_fn *visit, void *context, GError **error)
{
	g_auto(ck_spot) spot = ck_inode_locate(directory, NULL);

	if (spot.snapshot)
		return list_at(view, directory, &spot, after, most, visit, context, error);

	CK_READ_LOCK(&view->lock);
	g_auto(ck_spot) held = ck_inode_locate(directory, NULL);
	return list_at(view, directory, &held, after, most, visit, context, error);
}

static bool find_top(ck_view *view, ck_sighting *top, GError **error)
{
	const char *path = view->options->subdir;

	if (!ck_view_find(view, &(ck_spot){.path = (char *)path}, top, error))
		return ck_fail_within(error, "cannot mount '%s': ", path);
	if (ck_view_seal_above(view, path) == CK_SEALED)
		top->how = CK_SEEN_COMMITTED_SEAL;
	return S_ISDIR(top->entry->mode) ||
	       ck_fail(error, ENOTDIR, "cannot mount '%s': it is not a directory", path);
}

ck_view *ck_view_new(ck_repo *repo, const struct ck_mount_options *options, GError **error)
{
	g_autofree ck_view *view = g_new(ck_view, 1);
	g_auto(ck_sighting) top = {0};

	*view = (ck_view){
		.repo = repo,
		.options = options,
		.files.repo = repo,
		.lock = PTHREAD_RWLOCK_INITIALIZER,
	};
	if (!find_top(view, &top, error))
		return NULL;
	view->inodes = ck_inodes_new(options->subdir, &top);
	view->chores = ck_chores_start(repo, &options->chores);
	ck_failures_init(&view->failures);
	return g_steal_pointer(&view);
}

void ck_view_free(ck_view *view)
{
	ck_chores_free(view->chores);
	/* Its thread tells the view of rejected changes. */
	ck_txn_free(view->repo->txn);
	view->repo->txn = NULL;
	ck_inodes_free(view->inodes);
	ck_failures_clear(&view->failures);
	g_free(view);
}
