/*
 * Keeps a cache directory within its size limit, and a tenth of its disk free. Processes share a
 * running total in one small file, so they list the directory only in order to evict, and that
 * also corrects the total. Every call may block on the disk.
 */
#pragma once
#include "core/cache/layout.h"

struct ck_quota {
	uint64_t used, limit;
	uint64_t available; /* on the disk */
	uint64_t reserve;   /* how much of that must stay free */
};

bool ck_quota_measure(struct ck_layout *layout, struct ck_quota *quota, GError **error);
/* Evicts what no longer fits. Other processes follow the new limit from their next write. */
bool ck_quota_set_limit(struct ck_layout *layout, uint64_t limit, GError **error);
/* Evicts to make room for `size` more bytes, and lowers `size` to what there is room for. */
bool ck_quota_claim(struct ck_layout *layout, uint64_t *size, GError **error);
/* Corrects the total, once it is known how much of a claim was taken. */
bool ck_quota_adjust(struct ck_layout *layout, int64_t change, GError **error);
bool ck_quota_recount(struct ck_layout *layout, GError **error);
