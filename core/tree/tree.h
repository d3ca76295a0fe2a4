/* Reading directories. Entries name immutable nodes, so an entry is a snapshot. Thread-safe. */
#pragma once
#include "core/data/reader.h"
#include "core/format/node.h"

typedef struct ck_tree ck_tree;

/* The two entries of the directory that a commit names as its root. */
#define CK_LIVE "live"
#define CK_TRASH "trash"

#define CK_WALK_ENTRIES_MAX (UINT64_C(1) << 32)

ck_tree *ck_tree_new(ck_reader *reader);
void ck_tree_free(ck_tree *tree);

/* The directory that holds those two. */
ck_entry *ck_tree_root(const struct ck_id *root);
/* CK_LIVE or CK_TRASH under a commit's root. */
ck_entry *ck_tree_top(ck_tree *tree, const struct ck_id *root, const char *name, GError **error);
/* ENOENT or ENOTDIR if there is none. */
ck_entry *ck_tree_child(ck_tree *tree, const ck_entry *directory, const char *name, GError **error);
/* `path` is names joined by single slashes; "" is `directory` itself. Symlinks are not followed. */
ck_entry *ck_tree_find(ck_tree *tree, ck_entry *directory, const char *path, GError **error);
/* Up to `most` entries, in byte order, with names above `after` ("" for the first). */
GPtrArray *ck_tree_list(ck_tree *tree, const ck_entry *directory, const char *after, size_t most,
			GError **error);

enum ck_walk {
	CK_WALK_FAIL, /* the visitor has set the error */
	CK_WALK_SKIP, /* do not go into this directory */
	CK_WALK_ON,
};

struct ck_visitor {
	enum ck_walk (*enter)(const char *path, ck_entry *entry, void *context, GError **error);
	/* Optional: after the contents of each directory that was entered. */
	bool (*leave)(const char *path, ck_entry *directory, void *context, GError **error);
	void *context;
};

/*
 * Visits all beneath `directory`, depth first and in byte order; paths start with `prefix`, which
 * may be "". A tree that is too deep, or holds more than its totals say, is EBADMSG.
 */
bool ck_tree_walk(ck_tree *tree, ck_entry *directory, const char *prefix,
		  const struct ck_visitor *visitor, GError **error);

/*
 * A few nodes that share their children can stand for more entries than could ever be visited.
 * Whoever visits every one asks here first. E2BIG past the limit.
 */
bool ck_tree_check_size(const ck_entry *entry, GError **error);

/* `height` is the one that the parent node expects, or -1 for the top node of a directory. */
ck_node *ck_tree_node(ck_tree *tree, const struct ck_id *id, int height, GError **error);
/* The child of an inner node. */
ck_node *ck_tree_branch(ck_tree *tree, const ck_node *node, size_t number, GError **error);
/* Spares reading back a node that was just written. */
void ck_tree_remember(ck_tree *tree, const struct ck_id *id, ck_node *node);

/* "a/b" is beneath "a" and "", but "a" and "ab" are not beneath "a". */
bool ck_path_is_beneath(const char *path, const char *directory);
