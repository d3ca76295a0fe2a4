#include "core/ops/history.h"

#define LISTED_MAX (1 << 24)

struct survey {
	GPtrArray *checkpoints;
	GPtrArray *unsealed; /* or NULL */
	const char *beneath;
};

/* The newest children of a directory. */
struct newest {
	ck_entry *sealed;
	ck_entry *unfinished;
};

static const char *shown(const char *path)
{
	return *path ? path : "/";
}

ck_entry *ck_history_find(ck_repo *repo, const char *path, GError **error)
{
	g_autoptr(GError) failure = NULL;
	ck_entry *entry = ck_txn_find(repo->txn, path, &failure);

	if (ck_error_is(failure, ENOENT) || ck_error_is(failure, ENOTDIR))
		ck_fail(error, failure->code, "%s is not in the repository", path);
	else if (failure)
		ck_fail_with(error, failure);
	return entry;
}

static ck_entry *find_directory(ck_repo *repo, const char *path, GError **error)
{
	g_autoptr(ck_entry) entry = ck_history_find(repo, path, error);

	if (entry && !S_ISDIR(entry->mode)) {
		ck_fail(error, ENOTDIR, "%s is not a directory", path);
		return NULL;
	}
	return g_steal_pointer(&entry);
}

static void free_checkpoint(void *element)
{
	struct ck_checkpoint *checkpoint = element;

	g_free(checkpoint->path);
	ck_entry_unref(checkpoint->entry);
	g_free(checkpoint);
}

static void note(GPtrArray *list, const char *path, ck_entry *entry)
{
	struct ck_checkpoint *checkpoint = g_new(struct ck_checkpoint, 1);

	*checkpoint = (struct ck_checkpoint){g_strdup(path), ck_entry_ref(entry)};
	g_ptr_array_add(list, checkpoint);
}

static enum ck_walk visit_live(const char *path, ck_entry *entry, void *context, GError **error)
{
	struct survey *survey = context;

	if (ck_entry_is_checkpoint(entry))
		note(survey->checkpoints, path, entry);
	else if (entry->directory.totals.checkpoints)
		return CK_WALK_ON;
	else if (entry->directory.created && survey->unsealed)
		note(survey->unsealed, path, entry);
	return CK_WALK_SKIP;
}

static const ck_entry *entry_at(const void *slot)
{
	return (*(struct ck_checkpoint *const *)slot)->entry;
}

static int compare_times(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

static int by_seal_time(const void *a, const void *b)
{
	return compare_times(entry_at(a)->directory.seal.time, entry_at(b)->directory.seal.time);
}

static int by_trash_time(const void *a, const void *b)
{
	return compare_times(ck_trash_time(entry_at(a)), ck_trash_time(entry_at(b)));
}

GPtrArray *ck_history_list(ck_repo *repo, const char *path, GPtrArray **unsealed, GError **error)
{
	g_autoptr(ck_entry) top = find_directory(repo, path, error);
	g_autoptr(GPtrArray) checkpoints = g_ptr_array_new_with_free_func(free_checkpoint);
	g_autoptr(GPtrArray) others = g_ptr_array_new_with_free_func(free_checkpoint);
	struct survey survey = {.checkpoints = checkpoints, .unsealed = unsealed ? others : NULL};
	struct ck_visitor visitor = {.enter = visit_live, .context = &survey};

	if (!top)
		return NULL;
	if (top->directory.totals.checkpoints > LISTED_MAX) {
		ck_fail(error, E2BIG, "%s holds more than %d checkpoints: name a directory in it",
			shown(path), LISTED_MAX);
		return NULL;
	}
	if (ck_entry_is_checkpoint(top))
		note(checkpoints, path, top);
	else if (!ck_tree_walk(repo->tree, top, path, &visitor, error))
		return NULL;
	g_ptr_array_sort(checkpoints, by_seal_time);
	if (unsealed)
		*unsealed = g_steal_pointer(&others);
	return g_steal_pointer(&checkpoints);
}

static enum ck_walk visit_trash(const char *path, ck_entry *entry, void *context, GError **error)
{
	struct survey *survey = context;
	const char *was = entry->target ?: "";

	if (g_str_equal(was, survey->beneath) || ck_path_is_beneath(was, survey->beneath))
		note(survey->checkpoints, was, entry);
	return CK_WALK_SKIP;
}

GPtrArray *ck_history_trash(ck_repo *repo, const char *path, GError **error)
{
	g_autoptr(ck_entry) trash = ck_repo_top(repo, CK_TRASH, error);
	g_autoptr(GPtrArray) checkpoints = g_ptr_array_new_with_free_func(free_checkpoint);
	struct survey survey = {.checkpoints = checkpoints, .beneath = path};
	struct ck_visitor visitor = {.enter = visit_trash, .context = &survey};

	if (!trash || !ck_tree_walk(repo->tree, trash, "", &visitor, error))
		return NULL;
	g_ptr_array_sort(checkpoints, by_trash_time);
	return g_steal_pointer(&checkpoints);
}

static bool is_temporary(const char *name)
{
	return g_str_has_suffix(name, ".tmp") || strstr(name, ".orbax-checkpoint-tmp");
}

static int64_t age_mark(const ck_entry *entry)
{
	return ck_entry_is_checkpoint(entry) ? entry->directory.seal.time
					     : entry->directory.created;
}

static void keep_newer(ck_entry **newest, ck_entry *entry)
{
	if (*newest && age_mark(*newest) > age_mark(entry))
		return;
	g_clear_pointer(newest, ck_entry_unref);
	*newest = ck_entry_ref(entry);
}

static enum ck_walk visit_child(const char *path, ck_entry *entry, void *context, GError **error)
{
	struct newest *newest = context;

	if (entry->directory.seal.state == CK_SEALED)
		keep_newer(&newest->sealed, entry);
	else if (S_ISDIR(entry->mode) && !is_temporary(entry->name))
		keep_newer(&newest->unfinished, entry);
	return CK_WALK_SKIP;
}

static bool refuse_stale(const char *directory, const struct newest *newest, GError **error)
{
	g_autofree char *path = ck_path_join(directory, newest->unfinished->name);

	return ck_fail(error, ESTALE, "%s is newer than %s but %s, or pass --sealed-only", path,
		       newest->sealed->name,
		       ck_entry_is_checkpoint(newest->unfinished)
			       ? "partly deleted: remove the rest with `ckptfs forget`"
			       : "not sealed: if it is complete run `ckptfs seal`, else remove it");
}

static bool refuse_none(const char *directory, const ck_entry *top, const ck_entry *unfinished,
			GError **error)
{
	if (ck_entry_is_checkpoint(top))
		return ck_fail(error, ENOENT,
			       "%s is itself a checkpoint: name the directory above it", directory);
	if (!unfinished || ck_entry_is_checkpoint(unfinished))
		return ck_fail(error, ENOENT, "%s holds no sealed checkpoint", shown(directory));

	g_autofree char *path = ck_path_join(directory, unfinished->name);
	if (unfinished->directory.totals.checkpoints)
		return ck_fail(error, ENOENT,
			       "%s holds no sealed checkpoint itself: did you mean %s?",
			       shown(directory), path);
	return ck_fail(error, ENOENT,
		       "%s holds no sealed checkpoint: if %s is complete, run `ckptfs seal` on it",
		       shown(directory), path);
}

char *ck_history_latest(ck_repo *repo, const char *directory, bool sealed_only, GError **error)
{
	g_autoptr(ck_entry) top = find_directory(repo, directory, error);
	struct newest newest = {0};
	struct ck_visitor visitor = {.enter = visit_child, .context = &newest};
	bool walked = top && ck_tree_walk(repo->tree, top, "", &visitor, error);
	g_autoptr(ck_entry) sealed = newest.sealed;
	g_autoptr(ck_entry) unfinished = newest.unfinished;

	if (!walked)
		return NULL;
	if (!sealed)
		refuse_none(directory, top, unfinished, error);
	/* Flink writes its next checkpoint under the final name, beside the last. */
	else if (unfinished && age_mark(unfinished) > age_mark(sealed) && !sealed_only &&
		 !sealed->directory.seal.by_flink)
		refuse_stale(directory, &newest, error);
	else
		return ck_path_join(directory, sealed->name);
	return NULL;
}

ck_entry *ck_flink_shared(ck_repo *repo, const char *path, const ck_entry *checkpoint,
			  char **shared_path)
{
	if (!checkpoint->directory.seal.by_flink)
		return NULL;

	g_autofree char *job = ck_path_parent(path);
	g_autofree char *found = ck_path_join(job, "shared");
	g_autoptr(ck_entry) shared = ck_txn_find(repo->txn, found, NULL);
	if (!shared || !S_ISDIR(shared->mode) || !shared->directory.children)
		return NULL;
	*shared_path = g_steal_pointer(&found);
	return g_steal_pointer(&shared);
}
