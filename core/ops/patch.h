/* Compares a local file with stored content, by hashing it at the content's own cuts. */
#pragma once
#include "core/ops/progress.h"
#include "core/ops/repo.h"

/* The extents, holes too, at which the file differs: struct ck_extent, in order. */
GArray *ck_patch_find(ck_repo *repo, int fd, const struct ck_content *content,
		      struct ck_progress *progress, GError **error);
bool ck_patch_has(const GArray *patch, const struct ck_extent *extent);
/* Sets the file's size and punches the patch's holes. False if the filesystem cannot. */
bool ck_patch_prepare(const GArray *patch, int fd, uint64_t size);
