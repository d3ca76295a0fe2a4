/*
 * The directory nodes of one attempt at a commit. They are always stored, never looked up, so
 * they need no claim; if the attempt loses they are dropped.
 */
#pragma once
#include "core/data/writer.h"

typedef struct ck_nodes ck_nodes;

ck_nodes *ck_nodes_new(ck_writer *writer);
void ck_nodes_free(ck_nodes *nodes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_nodes, ck_nodes_free)

/* Has the shape of a tree's node sink. */
bool ck_nodes_put(void *nodes, GBytes *node, struct ck_id *id, GError **error);
/* About how many bytes they add to a commit. */
size_t ck_nodes_size(const ck_nodes *nodes);
/* Once, from a proposal's `build`. */
bool ck_nodes_attach(ck_nodes *nodes, struct ck_commit *commit, GError **error);
