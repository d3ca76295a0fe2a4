/* What differs between two trees. Reads no file, and no directory that both share. */
#pragma once
#include "core/tree/tree.h"

enum ck_difference {
	CK_ADDED,
	CK_REMOVED,
	CK_MODIFIED,	  /* the content, or a symlink's target */
	CK_METADATA_ONLY, /* mode, owner, extended attributes, or a non-directory's time */
};

/* `entry` is the newer one, unless removed. A change of type is a removal and an addition. */
typedef bool ck_diff_fn(enum ck_difference difference, const char *path, const ck_entry *entry,
			void *context, GError **error);

/* Reports in the order of ck_tree_walk(). Two entries that are no directories are compared too. */
bool ck_diff(ck_tree *tree, ck_entry *older, ck_entry *newer, ck_diff_fn *report, void *context,
	     GError **error);
