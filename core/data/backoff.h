/* Tries something less and less often while it keeps failing. Thread-safe; starts as zeros. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>

struct ck_backoff {
	atomic_uint failures;
	atomic_uint skipped;
};

bool ck_backoff_allows(struct ck_backoff *backoff);
void ck_backoff_report(struct ck_backoff *backoff, bool paid_off);
