#include "core/ops/assembly.h"

#include "core/tree/build.h"
#include "core/util/scope.h"

ck_assembly *ck_assembly_top(ck_repo *repo, ck_claim *claim, ck_entry *entry, const char *path)
{
	ck_assembly *assembly = g_new(ck_assembly, 1);

	*assembly = (ck_assembly){
		.repo = repo,
		.claim = claim,
		.entry = ck_entry_ref(entry),
		.children = ck_entries_new(),
		.fd = -1,
		.path = g_strdup(path),
		.holds = 1,
	};
	return assembly;
}

ck_assembly *ck_assembly_enter(ck_assembly *parent, ck_entry *entry)
{
	g_autofree char *path = g_build_filename(parent->path, entry->name, NULL);
	ck_assembly *assembly = ck_assembly_top(parent->repo, parent->claim, entry, path);

	assembly->parent = ck_assembly_hold(parent);
	ck_assembly_add(parent, entry);
	return assembly;
}

void ck_assembly_add(ck_assembly *assembly, ck_entry *entry)
{
	g_ptr_array_add(assembly->children, ck_entry_ref(entry));
}

ck_assembly *ck_assembly_hold(ck_assembly *assembly)
{
	assembly->holds++;
	return assembly;
}

bool ck_assembly_release(ck_assembly *assembly, bool done, GError **error)
{
	if (!done)
		assembly->spoiled = true;
	if (--assembly->holds)
		return done;

	if (!assembly->spoiled && assembly->claim)
		done = ck_tree_fill(assembly->repo->tree, assembly->claim, assembly->entry,
				    assembly->children, error);
	/* Whoever spoiled this directory has reported why. */
	if (assembly->parent && assembly->spoiled)
		assembly->parent->spoiled = true;

	ck_assembly *parent = assembly->parent;
	ck_close_fd(&assembly->fd);
	g_ptr_array_unref(assembly->children);
	ck_entry_unref(assembly->entry);
	g_free(assembly->path);
	g_free(assembly);
	return parent ? ck_assembly_release(parent, done, error) : done;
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

bool ck_assembly_check_name(ck_repo *repo, const char *path, GError **error)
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

bool ck_assembly_commit(ck_repo *repo, const char *path, ck_entry *entry, ck_claim *claim,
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
