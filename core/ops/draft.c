#include "core/ops/draft.h"

#include "core/ops/warm.h"
#include "core/tree/build.h"
#include "core/util/scope.h"

ck_draft *ck_draft_top(ck_repo *repo, ck_claim *claim, ck_entry *entry, const char *path)
{
	ck_draft *draft = g_new(ck_draft, 1);

	*draft = (ck_draft){
		.repo = repo,
		.claim = claim,
		.entry = ck_entry_ref(entry),
		.children = ck_entries_new(),
		.fd = -1,
		.path = g_strdup(path),
		.holds = 1,
	};
	return draft;
}

ck_draft *ck_draft_enter(ck_draft *parent, ck_entry *entry)
{
	g_autofree char *path = g_build_filename(parent->path, entry->name, NULL);
	ck_draft *draft = ck_draft_top(parent->repo, parent->claim, entry, path);

	draft->parent = ck_draft_hold(parent);
	ck_draft_add(parent, entry);
	return draft;
}

void ck_draft_add(ck_draft *draft, ck_entry *entry)
{
	g_ptr_array_add(draft->children, ck_entry_ref(entry));
}

ck_draft *ck_draft_hold(ck_draft *draft)
{
	draft->holds++;
	return draft;
}

bool ck_draft_release(ck_draft *draft, bool done, GError **error)
{
	if (!done)
		draft->spoiled = true;
	if (--draft->holds)
		return done;

	if (!draft->spoiled && draft->claim)
		done = ck_tree_fill(draft->repo->tree, draft->claim, draft->entry, draft->children,
				    error);
	/* Whoever spoiled this directory has reported why. */
	if (draft->parent && draft->spoiled)
		draft->parent->spoiled = true;

	ck_draft *parent = draft->parent;
	ck_close_fd(&draft->fd);
	g_ptr_array_unref(draft->children);
	ck_entry_unref(draft->entry);
	g_free(draft->path);
	g_free(draft);
	return parent ? ck_draft_release(parent, done, error) : done;
}

static bool check_parents(ck_repo *repo, const char *path, GError **error)
{
	g_autofree char *parent = ck_path_parent(path);
	if (!*parent)
		return true;

	g_autoptr(ck_entry) entry = ck_txn_find(repo->txn, parent, NULL);
	if (entry && ck_entry_is_checkpoint(entry))
		return ck_fail(error, EROFS, "%s is a checkpoint, so nothing can be added to it",
			       parent);
	if (entry && !S_ISDIR(entry->mode))
		return ck_fail(error, ENOTDIR, "%s in the repository is not a directory", parent);
	return check_parents(repo, parent, error);
}

bool ck_draft_check_name(ck_repo *repo, const char *path, GError **error)
{
	if (!*path)
		return ck_fail(error, EINVAL, "a checkpoint needs a name, such as orders/chk-1");
	if (!check_parents(repo, path, error))
		return false;

	g_autoptr(GError) absence = NULL;
	g_autoptr(ck_entry) entry = ck_txn_find(repo->txn, path, &absence);
	if (entry)
		return ck_fail(error, EEXIST, "%s already exists; choose another name", path);
	return ck_error_is(absence, ENOENT) || ck_fail_with(error, absence);
}

bool ck_draft_commit(ck_repo *repo, const char *path, ck_entry *entry, ck_claim *claim,
		     unsigned flags, int64_t started, GError **error)
{
	struct ck_change change = {
		.kind = CK_CREATE,
		.flags = CK_EXCLUSIVE | CK_MAKE_PARENTS | flags,
		.path = path,
		.entry = entry,
		.claim = claim,
		.started = started,
	};

	return ck_txn_apply(repo->txn, &change, error);
}
