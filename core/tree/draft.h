/* A tree with edits laid over it in memory. For one thread at a time. */
#pragma once
#include "core/tree/build.h"

typedef struct ck_draft ck_draft;
/* A directory that is open for editing. The draft owns it. */
typedef struct ck_folder ck_folder;

/* An entry on its way to another place, with the edits beneath it. */
struct ck_item {
	ck_entry *entry;
	ck_folder *folder; /* NULL if there are none */
};

ck_draft *ck_draft_new(ck_tree *tree, const struct ck_id *root);
void ck_draft_free(ck_draft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_draft, ck_draft_free)

/* CK_LIVE or CK_TRASH. */
ck_folder *ck_draft_top(ck_draft *draft, const char *name, GError **error);
/* Writes the nodes that changed. Afterwards, only free the draft. */
bool ck_draft_write(ck_draft *draft, const struct ck_node_sink *sink, struct ck_id *root,
		    GError **error);

/* Its own entry, whose totals are up to date but whose content is not. */
const ck_entry *ck_folder_entry(const ck_folder *folder);
/* NULL for a top. */
ck_folder *ck_folder_parent(const ck_folder *folder);
/* For changes to all but the entry's seal state, pin and totals. */
ck_entry *ck_folder_edit(ck_folder *folder);
void ck_folder_set_seal(ck_folder *folder, const struct ck_seal *seal);
/* Whether anything beneath it has been changed. */
bool ck_folder_has_edits(const ck_folder *folder);

ck_folder *ck_folder_open(ck_folder *folder, const char *name, GError **error);
/* The same for a directory that was just got from the folder, or put there. */
ck_folder *ck_folder_enter(ck_folder *folder, const ck_entry *directory);
/* Only if it is open already, so it never waits for the store. */
ck_folder *ck_folder_peek(const ck_folder *folder, const char *name);
/* Whether the draft alone knows the answer; if so, *entry is a new reference, or NULL. */
bool ck_folder_peek_entry(const ck_folder *folder, const char *name, ck_entry **entry);
/* *entry is a new reference, or NULL if there is no such name. */
bool ck_folder_get(ck_folder *folder, const char *name, ck_entry **entry, GError **error);
/* As ck_tree_list(). */
GPtrArray *ck_folder_list(ck_folder *folder, const char *after, size_t most, GError **error);

/* Replaces `old`, which is what ck_folder_get() found there. Either entry may be NULL. */
void ck_folder_put(ck_folder *folder, const char *name, const ck_entry *old, struct ck_item item);
/* A copy of what is at the name, which later edits to either side do not touch. */
struct ck_item ck_folder_copy(ck_folder *folder, ck_entry *old);
