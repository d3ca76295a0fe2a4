/* The HTML of `ckptfs report`. */
#pragma once
#include "core/ops/compact.h"

struct page {
	const char *location;
	const char *directory;
	int64_t time;
	GPtrArray *checkpoints; /* struct ck_checkpoint, oldest first */
	GArray *plans;		/* struct ck_plan_status */
	struct ck_space space;
};

char *page_render(const struct page *page);
