/* A directory is a B-tree of chunks, sorted by name, so that a change rewrites only its path. */
#pragma once
#include "core/format/entry.h"

#define CK_NODE_HEIGHT_MAX 12

/* Counted, and immutable once shared. */
typedef struct ck_node {
	uint8_t height;
	/* At height 0, the entries. Above, only each child's first name and, as content, id. */
	GPtrArray *entries;
} ck_node;

ck_node *ck_node_new(uint8_t height);
ck_node *ck_node_ref(ck_node *node);
void ck_node_unref(ck_node *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_node, ck_node_unref)

/* A node is its height in one byte, then its entries to the end. */
void ck_node_encode_entry(GByteArray *out, uint8_t height, const ck_entry *entry);
/* Refuses an empty node, and names that are invalid or out of order. */
ck_node *ck_node_decode(struct ck_span bytes, GError **error);
/* How many of its entries have a name at or below `name`. */
size_t ck_node_rank(const ck_node *node, const char *name);
