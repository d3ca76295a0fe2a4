/* Walks the newer tree, and keeps a cursor in each directory of the older one on the way. */
#include "core/ops/diff.h"

struct cursor {
	ck_entry *directory; /* NULL where the older tree has none */
	char *path;
	char *passed; /* the last name that was dealt with */
};

struct diff {
	ck_tree *tree;
	ck_diff_fn *report;
	void *context;
	GArray *cursors;
};

static void clear_cursor(void *element)
{
	struct cursor *cursor = element;

	g_clear_pointer(&cursor->directory, ck_entry_unref);
	g_free(cursor->path);
	g_free(cursor->passed);
}

static void push_cursor(struct diff *diff, const char *path, ck_entry *directory)
{
	struct cursor cursor = {directory ? ck_entry_ref(directory) : NULL, g_strdup(path),
				g_strdup("")};

	g_array_append_val(diff->cursors, cursor);
}

static enum ck_walk visit_removed(const char *path, ck_entry *entry, void *context, GError **error)
{
	struct diff *diff = context;

	return diff->report(CK_REMOVED, path, entry, diff->context, error) ? CK_WALK_ON
									   : CK_WALK_FAIL;
}

static bool report_removed(struct diff *diff, const char *path, ck_entry *entry, GError **error)
{
	struct ck_visitor visitor = {.enter = visit_removed, .context = diff};

	return diff->report(CK_REMOVED, path, entry, diff->context, error) &&
	       (!S_ISDIR(entry->mode) || ck_tree_walk(diff->tree, entry, path, &visitor, error));
}

static bool is_same_type(const ck_entry *a, const ck_entry *b)
{
	return (a->mode & S_IFMT) == (b->mode & S_IFMT);
}

/* Moves up to `newer`, or to the end for NULL. All that it passes but its match was removed. */
static bool advance(struct diff *diff, const ck_entry *newer, ck_entry **match, GError **error)
{
	struct cursor *cursor =
		&g_array_index(diff->cursors, struct cursor, diff->cursors->len - 1);

	while (cursor->directory) {
		g_autoptr(GPtrArray) next =
			ck_tree_list(diff->tree, cursor->directory, cursor->passed, 1, error);
		if (!next || !next->len)
			return next != NULL;

		ck_entry *older = next->pdata[0];
		int order = newer ? strcmp(older->name, newer->name) : -1;
		if (order > 0)
			break;
		g_free(cursor->passed);
		cursor->passed = g_strdup(older->name);
		if (order == 0 && is_same_type(older, newer)) {
			*match = ck_entry_ref(older);
			break;
		}

		g_autofree char *path = ck_path_join(cursor->path, older->name);
		if (!report_removed(diff, path, older, error))
			return false;
	}
	return true;
}

static bool has_same_content(const ck_entry *a, const ck_entry *b)
{
	if (S_ISLNK(a->mode))
		return g_str_equal(a->target, b->target);
	return ck_id_equal(&a->content.id, &b->content.id) && a->content.size == b->content.size &&
	       a->device == b->device;
}

static bool has_same_metadata(const ck_entry *a, const ck_entry *b)
{
	bool same_time = a->mtime.tv_sec == b->mtime.tv_sec && a->mtime.tv_nsec == b->mtime.tv_nsec;
	bool same_xattrs = a->xattrs && b->xattrs ? g_bytes_equal(a->xattrs, b->xattrs)
						  : a->xattrs == b->xattrs;

	return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid && same_xattrs &&
	       (same_time || S_ISDIR(a->mode));
}

static bool compare(struct diff *diff, const char *path, const ck_entry *older,
		    const ck_entry *newer, GError **error)
{
	if (!older)
		return diff->report(CK_ADDED, path, newer, diff->context, error);
	if (!S_ISDIR(newer->mode) && !has_same_content(older, newer))
		return diff->report(CK_MODIFIED, path, newer, diff->context, error);
	return has_same_metadata(older, newer) ||
	       diff->report(CK_METADATA_ONLY, path, newer, diff->context, error);
}

static enum ck_walk enter(const char *path, ck_entry *newer, void *context, GError **error)
{
	g_autoptr(ck_entry) older = NULL;

	if (!advance(context, newer, &older, error) || !compare(context, path, older, newer, error))
		return CK_WALK_FAIL;
	if (!S_ISDIR(newer->mode) || (older && has_same_content(older, newer)))
		return CK_WALK_SKIP;
	push_cursor(context, path, older);
	return CK_WALK_ON;
}

static bool leave(const char *path, ck_entry *directory, void *context, GError **error)
{
	struct diff *diff = context;

	if (!advance(diff, NULL, NULL, error))
		return false;
	g_array_set_size(diff->cursors, diff->cursors->len - 1);
	return true;
}

bool ck_diff(ck_tree *tree, ck_entry *older, ck_entry *newer, ck_diff_fn *report, void *context,
	     GError **error)
{
	g_autoptr(GArray) cursors = g_array_new(false, false, sizeof(struct cursor));
	struct diff diff = {tree, report, context, cursors};
	struct ck_visitor visitor = {enter, leave, &diff};

	if (!is_same_type(older, newer))
		return ck_fail(error, EINVAL, "%s and %s are not of the same type", older->name,
			       newer->name);
	if (!S_ISDIR(newer->mode))
		return compare(&diff, newer->name, older, newer, error);
	if (has_same_content(older, newer))
		return true;
	if (!ck_tree_check_size(older, error) || !ck_tree_check_size(newer, error))
		return false;
	g_array_set_clear_func(cursors, clear_cursor);
	push_cursor(&diff, "", older);
	return ck_tree_walk(tree, newer, "", &visitor, error) && leave("", newer, &diff, error);
}
