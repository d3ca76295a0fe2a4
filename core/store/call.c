#include "core/store/call.h"

#include "core/util/clock.h"
#include "core/util/random.h"

#define FIRST_BACKOFF (10 * CK_MILLISECOND)
#define LONGEST_BACKOFF (2 * CK_SECOND)

static bool give_up(struct ck_call *call)
{
	GError *failure = g_steal_pointer(&call->failure);

	if (ck_error_is(failure, EAGAIN))
		failure->code = EHOSTUNREACH;
	if (!ck_error_is(failure, ENOENT) && !ck_error_is(failure, EEXIST))
		call->store->errors++;
	g_propagate_prefixed_error(call->error, failure, "%s: ", call->store->backend->location);
	return false;
}

/* Sleeps before the next attempt, unless time is up. Jitter keeps writers from falling in step. */
static bool back_off(struct ck_call *call)
{
	int64_t now = ck_clock_steady();

	if (!call->retries)
		call->first_failure = now;

	int64_t left = call->store->retry_time - (now - call->first_failure);
	if (left <= 0)
		return false;

	int64_t most = MIN(FIRST_BACKOFF << MIN(call->retries, 16), LONGEST_BACKOFF);
	int64_t pause = most / 2 + (int64_t)(ck_random_u64() % (uint64_t)(most / 2));

	g_debug("%s: %s; trying again", call->store->backend->location, call->failure->message);
	ck_clock_sleep(MIN(pause, left));
	call->retries++;
	call->store->retries++;
	return true;
}

bool ck_call_attempt(struct ck_call *call)
{
	if (call->failure && !(ck_error_is(call->failure, EAGAIN) && back_off(call)))
		return give_up(call);
	g_clear_error(&call->failure);
	if (call->store->offline)
		return ck_fail(call->error, EHOSTUNREACH,
			       "%s: this needs the store, but ckptfs is working offline",
			       call->store->backend->location);
	if (call->counter)
		++*call->counter;
	return true;
}
