#include "core/tree/tree.h"

#include "core/util/lru.h"
#include "core/util/scope.h"

#define NODES_KEPT (48 * CK_MIB)
#define ENTRY_WEIGHT (sizeof(ck_entry) + 64)
#define WALK_PAGE 1024

struct ck_tree {
	ck_reader *reader;
	pthread_mutex_t lock;
	ck_lru *nodes;
};

ck_tree *ck_tree_new(ck_reader *reader)
{
	ck_tree *tree = g_new(ck_tree, 1);

	*tree = (ck_tree){
		.reader = reader,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.nodes = ck_lru_new(CK_ID_SIZE, NODES_KEPT, (GDestroyNotify)ck_node_unref),
	};
	return tree;
}

void ck_tree_free(ck_tree *tree)
{
	if (tree)
		ck_lru_free(tree->nodes);
	g_free(tree);
}

void ck_tree_remember(ck_tree *tree, const struct ck_id *id, ck_node *node)
{
	size_t weight = 0;

	for (size_t i = 0; i < node->entries->len; i++) {
		const ck_entry *entry = node->entries->pdata[i];

		weight += ENTRY_WEIGHT + ck_span_of(entry->xattrs).size +
			  ck_span_of_text(entry->target).size;
	}
	CK_LOCK(&tree->lock);
	ck_lru_put(tree->nodes, id, ck_node_ref(node), weight);
}

static ck_node *recall(ck_tree *tree, const struct ck_id *id)
{
	CK_LOCK(&tree->lock);
	ck_node *node = ck_lru_get(tree->nodes, id);

	return node ? ck_node_ref(node) : NULL;
}

static ck_node *load(ck_tree *tree, const struct ck_id *id, GError **error)
{
	g_autoptr(GBytes) bytes = ck_reader_get_node(tree->reader, id, error);
	if (!bytes)
		return NULL;

	ck_node *node = ck_node_decode(ck_span_of(bytes), error);
	if (node)
		ck_tree_remember(tree, id, node);
	else
		g_prefix_error(error, "directory node %.16s: ", ck_id_hex(id).text);
	return node;
}

ck_node *ck_tree_node(ck_tree *tree, const struct ck_id *id, int height, GError **error)
{
	if (height < 0 && ck_id_is_zero(id))
		return ck_node_new(0);

	g_autoptr(ck_node) node = recall(tree, id);
	if (!node && !(node = load(tree, id, error)))
		return NULL;
	if (height < 0 || node->height == height)
		return g_steal_pointer(&node);
	g_set_error(error, CK_ERROR, EBADMSG, "directory node %.16s is out of place",
		    ck_id_hex(id).text);
	return NULL;
}

ck_node *ck_tree_branch(ck_tree *tree, const ck_node *node, size_t number, GError **error)
{
	const ck_entry *branch = node->entries->pdata[number];

	return ck_tree_node(tree, &branch->content.id, node->height - 1, error);
}

static ck_node *top_node(ck_tree *tree, const ck_entry *directory, GError **error)
{
	if (S_ISDIR(directory->mode))
		return ck_tree_node(tree, &directory->content.id, -1, error);
	g_set_error(error, CK_ERROR, ENOTDIR, "%s is not a directory", directory->name);
	return NULL;
}

ck_entry *ck_tree_child(ck_tree *tree, const ck_entry *directory, const char *name, GError **error)
{
	for (ck_node *next = top_node(tree, directory, error); next;) {
		g_autoptr(ck_node) node = next;
		size_t rank = ck_node_rank(node, name);
		ck_entry *entry = rank ? node->entries->pdata[rank - 1] : NULL;

		if (entry && node->height) {
			next = ck_tree_branch(tree, node, rank - 1, error);
			continue;
		}
		if (entry && g_str_equal(entry->name, name))
			return ck_entry_ref(entry);
		g_set_error(error, CK_ERROR, ENOENT, "%s does not exist", name);
		break;
	}
	return NULL;
}

ck_entry *ck_tree_root(const struct ck_id *root)
{
	ck_entry *entry = ck_entry_new("", S_IFDIR);

	entry->content.id = *root;
	return entry;
}

ck_entry *ck_tree_top(ck_tree *tree, const struct ck_id *root, const char *name, GError **error)
{
	g_autoptr(ck_entry) directory = ck_tree_root(root);
	g_autoptr(GError) failure = NULL;
	ck_entry *top = ck_tree_child(tree, directory, name, &failure);

	if (top && S_ISDIR(top->mode))
		return top;
	ck_entry_unref(top);
	if (failure && !ck_error_is(failure, ENOENT)) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return NULL;
	}
	/* Until something is written there, it belongs to whoever looks. */
	top = ck_entry_new(name, S_IFDIR | 0755);
	top->uid = geteuid();
	top->gid = getegid();
	return top;
}

ck_entry *ck_tree_find(ck_tree *tree, ck_entry *directory, const char *path, GError **error)
{
	g_auto(GStrv) names = g_strsplit(path, "/", -1);
	ck_entry *entry = ck_entry_ref(directory);

	for (char **name = names; entry && *name; name++) {
		g_autoptr(ck_entry) parent = entry;

		entry = ck_tree_child(tree, parent, *name, error);
	}
	return entry;
}

static bool list_node(ck_tree *tree, const ck_node *node, const char *after, size_t most,
		      GPtrArray *entries, GError **error)
{
	size_t rank = ck_node_rank(node, after);

	for (size_t i = node->height && rank ? rank - 1 : rank;
	     i < node->entries->len && entries->len < most; i++) {
		if (!node->height) {
			ck_entry *entry = node->entries->pdata[i];
			const ck_entry *before =
				entries->len ? entries->pdata[entries->len - 1] : NULL;

			if (before && strcmp(before->name, entry->name) >= 0)
				return ck_fail(error, EBADMSG,
					       "a directory's names are out of order");
			g_ptr_array_add(entries, ck_entry_ref(entry));
			continue;
		}

		size_t count = entries->len;
		g_autoptr(ck_node) child = ck_tree_branch(tree, node, i, error);
		if (!child || !list_node(tree, child, after, most, entries, error))
			return false;
		/* Else a few forged nodes could make a search that never ends. */
		if (i >= rank && entries->len == count)
			return ck_fail(error, EBADMSG, "a directory's nodes are out of order");
	}
	return true;
}

GPtrArray *ck_tree_list(ck_tree *tree, const ck_entry *directory, const char *after, size_t most,
			GError **error)
{
	g_autoptr(GPtrArray) entries = ck_entries_new();
	g_autoptr(ck_node) node = top_node(tree, directory, error);

	if (!node || !list_node(tree, node, after, most, entries, error))
		return NULL;
	return g_steal_pointer(&entries);
}

bool ck_path_is_beneath(const char *path, const char *directory)
{
	if (!*directory)
		return *path;
	return g_str_has_prefix(path, directory) && path[strlen(directory)] == '/';
}

struct walk {
	ck_tree *tree;
	const struct ck_visitor *visitor;
};

static bool walk_directory(const struct walk *walk, ck_entry *directory, const char *prefix,
			   unsigned depth, GError **error);

static bool walk_entry(const struct walk *walk, ck_entry *entry, const char *prefix, unsigned depth,
		       GError **error)
{
	const struct ck_visitor *visitor = walk->visitor;
	g_autofree char *path = ck_path_join(prefix, entry->name);
	enum ck_walk verdict = visitor->enter(path, entry, visitor->context, error);

	if (verdict != CK_WALK_ON || !S_ISDIR(entry->mode))
		return verdict != CK_WALK_FAIL;
	return walk_directory(walk, entry, path, depth + 1, error) &&
	       (!visitor->leave || visitor->leave(path, entry, visitor->context, error));
}

/* So that what a tree says of itself bounds the work, and can be checked before any is done. */
static bool spend(struct ck_totals *left, const ck_entry *entry, GError **error)
{
	struct ck_totals cost = ck_entry_totals(entry);

	if (cost.files > left->files || cost.bytes > left->bytes ||
	    cost.directories > left->directories || cost.checkpoints > left->checkpoints ||
	    (S_ISDIR(entry->mode) && !cost.directories))
		return ck_fail(error, EBADMSG, "%s holds more than its directory says",
			       entry->name);
	ck_totals_subtract(left, cost);
	return true;
}

static bool walk_directory(const struct walk *walk, ck_entry *directory, const char *prefix,
			   unsigned depth, GError **error)
{
	struct ck_totals left = directory->directory.totals;
	g_autoptr(ck_entry) last = NULL;

	for (;;) {
		g_autoptr(GPtrArray) page = ck_tree_list(walk->tree, directory,
							 last ? last->name : "", WALK_PAGE, error);
		if (!page)
			return ck_fail_within(error, "%s/: ", prefix);
		if (page->len && depth > CK_TREE_DEPTH_MAX)
			return ck_fail(error, EBADMSG, "the tree is more than %d deep",
				       CK_TREE_DEPTH_MAX);

		for (size_t i = 0; i < page->len; i++)
			if (!spend(&left, page->pdata[i], error) ||
			    !walk_entry(walk, page->pdata[i], prefix, depth, error))
				return false;
		if (page->len < WALK_PAGE)
			return true;
		ck_entry_unref(last);
		last = ck_entry_ref(page->pdata[page->len - 1]);
	}
}

bool ck_tree_check_size(const ck_entry *entry, GError **error)
{
	const struct ck_totals *totals = &entry->directory.totals;

	return (totals->files <= CK_WALK_ENTRIES_MAX &&
		totals->directories <= CK_WALK_ENTRIES_MAX - totals->files) ||
	       ck_fail(error, E2BIG,
		       "%s holds more than %" G_GUINT64_FORMAT " entries: name a part of it",
		       entry->name, CK_WALK_ENTRIES_MAX);
}

bool ck_tree_walk(ck_tree *tree, ck_entry *directory, const char *prefix,
		  const struct ck_visitor *visitor, GError **error)
{
	return walk_directory(&(struct walk){tree, visitor}, directory, prefix, 0, error);
}
