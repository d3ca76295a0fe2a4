/* The rarer work on a cache directory, done on its disk's threads so that no caller hangs. */
#pragma once
#include "core/cache/disk.h"
#include "core/cache/quota.h"

void ck_chore_set_limit(ck_disk *disk, uint64_t limit);
void ck_chore_favour(ck_disk *disk, const char *name, const uint64_t *homes, size_t count);
/* Adds to `freed`. */
bool ck_chore_clear(ck_disk *disk, uint64_t *freed, GError **error);
bool ck_chore_measure(ck_disk *disk, struct ck_quota *quota);
/* Evicts if other files have eaten into the disk's reserve, then measures. */
bool ck_chore_free_reserve(ck_disk *disk, struct ck_quota *quota);
int ck_chore_open_scratch(ck_disk *disk);

/* Blocks on the directory's disk. */
int ck_open_unnamed(const char *directory, GError **error);
