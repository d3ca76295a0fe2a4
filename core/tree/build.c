#include "core/tree/build.h"

#include "core/data/encode.h"
#include "core/format/checksum.h"

/*
 * A node that outgrows SPLIT_SIZE is cut where names say so, so that two saves of nearly the same
 * directory share nearly all nodes. With the largest entry, a node still fits in a chunk.
 */
#define SPLIT_SIZE (8 * CK_KIB)
#define PIECE_MIN (2 * CK_KIB)
#define PIECE_MAX (32 * CK_KIB)
#define PIECE_SPREAD 32

struct editor {
	ck_tree *tree;
	const struct ck_node_sink *sink;
};

static bool write_node(const struct editor *editor, ck_node *node, struct ck_span body,
		       GPtrArray *branches, GError **error)
{
	GByteArray *encoded = g_byte_array_sized_new(1 + body.size);
	ck_wire_put_number(encoded, node->height);
	ck_wire_put(encoded, body.bytes, body.size);

	g_autoptr(GBytes) bytes = g_byte_array_free_to_bytes(encoded);
	ck_entry *branch = ck_entry_new(((ck_entry *)node->entries->pdata[0])->name, 0);
	g_ptr_array_add(branches, branch);
	if (!editor->sink->put(editor->sink->context, bytes, &branch->content.id, error))
		return false;
	ck_tree_remember(editor->tree, &branch->content.id, node);
	return true;
}

static bool ends_piece(const ck_entry *entry, uint8_t height, size_t size)
{
	if (size < PIECE_MIN || size >= PIECE_MAX)
		return size >= PIECE_MAX;
	return (ck_checksum(entry->name, strlen(entry->name)) >> (5 * height)) % PIECE_SPREAD == 0;
}

/* Writes `entries` as nodes of one height, none if there are none, and adds a branch for each. */
static bool write_level(const struct editor *editor, const GPtrArray *entries, uint8_t height,
			GPtrArray *branches, GError **error)
{
	g_autoptr(GByteArray) body = g_byte_array_new();
	g_autofree size_t *ends = g_new(size_t, entries->len);

	for (size_t i = 0; i < entries->len; i++) {
		ck_node_encode_entry(body, height, entries->pdata[i]);
		ends[i] = body->len;
	}
	for (size_t next = 0, start = 0; next < entries->len; start = ends[next - 1]) {
		g_autoptr(ck_node) node = ck_node_new(height);
		bool ended = false;

		for (; next < entries->len && !ended; next++) {
			g_ptr_array_add(node->entries, ck_entry_ref(entries->pdata[next]));
			ended = body->len > SPLIT_SIZE &&
				ends_piece(entries->pdata[next], height, ends[next] - start);
		}
		struct ck_span piece = {body->data + start, ends[next - 1] - start};
		if (!write_node(editor, node, piece, branches, error))
			return false;
	}
	return true;
}

static void merge_leaf(const ck_node *node, const struct ck_edit *edits, size_t count,
		       GPtrArray *merged)
{
	const struct ck_edit *end = edits + count;

	for (size_t i = 0; i < node->entries->len || edits < end;) {
		ck_entry *entry = i < node->entries->len ? node->entries->pdata[i] : NULL;
		int order = edits == end ? -1 : entry ? strcmp(entry->name, edits->name) : 1;

		if (order <= 0)
			i++;
		if (order >= 0)
			entry = edits++->entry;
		if (entry)
			g_ptr_array_add(merged, ck_entry_ref(entry));
	}
}

/* The node's entries after the edits. Children that they touch are written anew. */
static GPtrArray *merge(const struct editor *editor, const ck_node *node,
			const struct ck_edit *edits, size_t count, GError **error)
{
	g_autoptr(GPtrArray) merged = ck_entries_new();

	if (!node->height)
		merge_leaf(node, edits, count, merged);
	for (size_t i = 0; node->height && i < node->entries->len; i++) {
		const ck_entry *next =
			i + 1 < node->entries->len ? node->entries->pdata[i + 1] : NULL;
		size_t share = 0;

		while (share < count && (!next || strcmp(edits[share].name, next->name) < 0))
			share++;
		if (!share) {
			g_ptr_array_add(merged, ck_entry_ref(node->entries->pdata[i]));
			continue;
		}

		g_autoptr(ck_node) child = ck_tree_branch(editor->tree, node, i, error);
		g_autoptr(GPtrArray) below =
			child ? merge(editor, child, edits, share, error) : NULL;
		if (!below || !write_level(editor, below, child->height, merged, error))
			return NULL;
		edits += share;
		count -= share;
	}
	return g_steal_pointer(&merged);
}

bool ck_tree_edit(ck_tree *tree, struct ck_id *top, const struct ck_edit *edits, size_t count,
		  const struct ck_node_sink *sink, GError **error)
{
	if (!count)
		return true;

	struct editor editor = {tree, sink};
	g_autoptr(ck_node) node = ck_tree_node(tree, top, -1, error);
	g_autoptr(GPtrArray) level = node ? merge(&editor, node, edits, count, error) : NULL;
	if (!level)
		return false;

	for (uint8_t height = node->height; level->len > (height ? 1 : 0); height++) {
		g_autoptr(GPtrArray) below = g_steal_pointer(&level);

		level = ck_entries_new();
		if (!write_level(&editor, below, height, level, error))
			return false;
	}
	*top = level->len ? ((ck_entry *)level->pdata[0])->content.id : (struct ck_id){0};
	return true;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp((*(ck_entry *const *)a)->name, (*(ck_entry *const *)b)->name);
}

static bool put_in_claim(void *claim, GBytes *node, struct ck_id *id, GError **error)
{
	return ck_encode_node(claim, node, id, error);
}

bool ck_tree_fill(ck_tree *tree, ck_claim *claim, ck_entry *directory, GPtrArray *children,
		  GError **error)
{
	g_autofree struct ck_edit *edits = g_new(struct ck_edit, children->len);

	g_ptr_array_sort(children, compare_names);
	directory->content.id = (struct ck_id){0};
	directory->directory.children = children->len;
	directory->directory.totals = (struct ck_totals){0};
	for (size_t i = 0; i < children->len; i++) {
		ck_entry *child = children->pdata[i];

		if (!ck_name_check(child->name, error))
			return false;
		if (i && g_str_equal(child->name, edits[i - 1].name))
			return ck_fail(error, EEXIST, "%s is in its directory twice", child->name);
		edits[i] = (struct ck_edit){child->name, child};
		ck_totals_add(&directory->directory.totals, ck_entry_totals(child));
	}
	return ck_tree_edit(tree, &directory->content.id, edits, children->len,
			    &(struct ck_node_sink){put_in_claim, claim}, error);
}
