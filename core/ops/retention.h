/* Which checkpoints a policy keeps. Pure: it neither reads nor changes the repository. */
#pragma once
#include "core/ops/history.h"

enum ck_period {
	CK_HOURLY,
	CK_DAILY,
	CK_WEEKLY,
	CK_MONTHLY,
	CK_YEARLY,
	CK_PERIODS,
};

/* A checkpoint stays if any rule keeps it. 0 turns a rule off. */
struct ck_policy {
	unsigned last;
	int64_t within; /* nanoseconds before the newest one, not before now */
	unsigned
		periods[CK_PERIODS]; /* the newest of each, in local time, of those that have any */
};

bool ck_policy_is_empty(const struct ck_policy *policy);
/*
 * Applies a policy that is not empty to each directory by itself. `checkpoints` is as from
 * ck_history_list(). Returns, for each, the name of the first rule that keeps it, or NULL.
 * Checkpoints that are pinned, partial or Flink's are kept, and only the pinned ones count.
 */
const char **ck_policy_apply(const struct ck_policy *policy, GPtrArray *checkpoints);
