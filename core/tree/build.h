/* Writing directories. Only the nodes that change are written. */
#pragma once
#include "core/data/claim.h"
#include "core/tree/tree.h"

/* Where new nodes go. */
struct ck_node_sink {
	bool (*put)(void *context, GBytes *node, struct ck_id *id, GError **error);
	void *context;
};

struct ck_edit {
	const char *name;
	ck_entry *entry; /* NULL removes the name */
};

/* Applies edits, sorted by name, to the directory whose top node is *top (zero if it is empty). */
bool ck_tree_edit(ck_tree *tree, struct ck_id *top, const struct ck_edit *edits, size_t count,
		  const struct ck_node_sink *sink, GError **error);

/*
 * Makes `children` (in any order; sorted in place) the contents of the unshared, empty
 * `directory`, and sets its totals. It can be read once the claim is committed. Thread-safe.
 */
bool ck_tree_fill(ck_tree *tree, ck_claim *claim, ck_entry *directory, GPtrArray *children,
		  GError **error);
