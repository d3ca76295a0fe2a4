/* A new tree, which `save` and `copy` build from the bottom up and then commit in one piece. */
#pragma once
#include "core/ops/repo.h"

#include <stdatomic.h>

/*
 * A directory whose children are still being stored. One thread adds them, and any may complete
 * them while it holds the assembly. Whoever lets go last writes the directory and frees its
 * children, so memory follows the work in flight, not the size of the tree.
 */
typedef struct ck_assembly {
	ck_repo *repo;
	ck_claim *claim; /* NULL writes nothing */
	struct ck_assembly *parent;
	ck_entry *entry;
	GPtrArray *children;
	int fd; /* of the local directory that it copies, or -1; closed with the assembly */
	char *path;
	atomic_uint holds;
	atomic_bool spoiled;
} ck_assembly;

/* The caller holds the result. `entry` is an unshared, empty directory. */
ck_assembly *ck_assembly_top(ck_repo *repo, ck_claim *claim, ck_entry *entry, const char *path);
ck_assembly *ck_assembly_enter(ck_assembly *parent, ck_entry *entry);
void ck_assembly_add(ck_assembly *assembly, ck_entry *entry);
ck_assembly *ck_assembly_hold(ck_assembly *assembly);
/* `done` is whether the holder completed its part. False if it did not, or if writing failed. */
bool ck_assembly_release(ck_assembly *assembly, bool done, GError **error);

/* Fails as creating `path` would, so that no work is spent on a name that cannot be had. */
bool ck_assembly_check_name(ck_repo *repo, const char *path, GError **error);
/* Creates `path`, and its parents, with all that `claim` holds. `flags` are added to those. */
bool ck_assembly_commit(ck_repo *repo, const char *path, ck_entry *entry, ck_claim *claim,
			unsigned flags, int64_t started, GError **error);
