#include "core/data/backoff.h"

#include <glib.h>

#define FAILURES_FORGIVEN 2
#define DOUBLINGS_MAX 5

bool ck_backoff_allows(struct ck_backoff *backoff)
{
	unsigned failures = backoff->failures;

	if (failures < FAILURES_FORGIVEN)
		return true;
	return ++backoff->skipped % (2U << MIN(failures - FAILURES_FORGIVEN, DOUBLINGS_MAX - 1)) ==
	       0;
}

void ck_backoff_report(struct ck_backoff *backoff, bool paid_off)
{
	if (paid_off)
		backoff->failures = 0;
	else
		backoff->failures++;
}
