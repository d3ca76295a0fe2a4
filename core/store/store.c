#include "core/store/call.h"

#include "core/util/clock.h"

#include <inttypes.h>

ck_store *ck_store_new(struct ck_backend *backend, const struct ck_store_options *options)
{
	ck_store *store = g_new0(ck_store, 1);

	store->backend = backend;
	store->retry_time = options->retry_time;
	store->up = (struct ck_lane){options->upload_limit, PTHREAD_MUTEX_INITIALIZER, 0};
	store->down = (struct ck_lane){options->download_limit, PTHREAD_MUTEX_INITIALIZER, 0};
	pthread_mutex_init(&store->lock, NULL);
	store->confirmed = ck_name_set_new();
	return store;
}

void ck_store_free(ck_store *store)
{
	if (!store)
		return;
	store->backend->ops->destroy(store->backend);
	g_hash_table_unref(store->confirmed);
	g_free(store);
}

const char *ck_store_location(const ck_store *store)
{
	return store->backend->location;
}

const char *ck_store_directory(const ck_store *store)
{
	return store->backend->directory;
}

struct ck_store_counters ck_store_counters(const ck_store *store)
{
	return (struct ck_store_counters){
		.gets = store->gets,
		.puts = store->puts,
		.lists = store->lists,
		.deletes = store->deletes,
		.retries = store->retries,
		.errors = store->errors,
		.bytes_sent = store->bytes_sent,
		.bytes_received = store->bytes_received,
	};
}

void ck_store_set_offline(ck_store *store, bool offline)
{
	store->offline = offline;
}

void ck_store_set_retry_time(ck_store *store, int64_t retry_time)
{
	store->retry_time = retry_time;
}

static void sleep_until(int64_t moment)
{
	if (moment && moment > ck_clock_steady())
		ck_clock_sleep(moment - ck_clock_steady());
}

/* Waits for a transfer's turn. Returns the moment before which it must not end, or 0. */
static int64_t enter_lane(struct ck_lane *lane, size_t size)
{
	if (!lane->limit)
		return 0;

	int64_t duration = (int64_t)((double)size / (double)lane->limit * CK_SECOND);

	pthread_mutex_lock(&lane->lock);
	int64_t start = MAX(lane->booked_until, ck_clock_steady());
	lane->booked_until = start + duration;
	pthread_mutex_unlock(&lane->lock);
	sleep_until(start);
	return start + duration;
}

/* `expected` bytes are booked before the request, and any more once they have come. */
static GBytes *get(ck_store *store, const char *name, uint64_t offset, size_t size, size_t expected,
		   GError **error)
{
	struct ck_backend *backend = store->backend;
	struct ck_call call = {.store = store, .counter = &store->gets, .error = error};

	while (ck_call_attempt(&call)) {
		int64_t end = enter_lane(&store->down, expected);
		GBytes *bytes = backend->ops->get(backend, name, offset, size, &call.failure);
		if (!bytes)
			continue;

		size_t received = g_bytes_get_size(bytes);
		store->bytes_received += received;
		sleep_until(received > expected ? enter_lane(&store->down, received - expected)
						: end);
		return bytes;
	}
	return NULL;
}

GBytes *ck_store_get(ck_store *store, const char *name, size_t limit, GError **error)
{
	g_autoptr(GBytes) bytes = get(store, name, 0, MIN(limit, G_MAXSSIZE / 2) + 1, 0, error);

	if (bytes && g_bytes_get_size(bytes) > limit) {
		ck_fail(error, EFBIG, "%s: %s holds more than the %zu bytes allowed",
			store->backend->location, name, limit);
		return NULL;
	}
	return g_steal_pointer(&bytes);
}

GBytes *ck_store_get_range(ck_store *store, const char *name, uint64_t offset, size_t size,
			   GError **error)
{
	bool possible = size <= G_MAXSSIZE && offset <= (uint64_t)G_MAXSSIZE - size;
	g_autoptr(GBytes) bytes =
		possible ? get(store, name, offset, size, size, error) : g_bytes_new(NULL, 0);

	if (bytes && g_bytes_get_size(bytes) != size) {
		ck_fail(error, EBADMSG, "%s: %s ends before the %zu bytes at offset %" PRIu64,
			store->backend->location, name, size, offset);
		return NULL;
	}
	return g_steal_pointer(&bytes);
}

typedef bool send_fn(struct ck_backend *backend, const char *name, GBytes *bytes, GError **error);

static bool send_object(struct ck_call *call, send_fn *send, const char *name, GBytes *bytes)
{
	ck_store *store = call->store;

	while (ck_call_attempt(call)) {
		int64_t end = enter_lane(&store->up, g_bytes_get_size(bytes));

		store->bytes_sent += g_bytes_get_size(bytes);
		if (send(store->backend, name, bytes, &call->failure)) {
			sleep_until(end);
			return true;
		}
	}
	return false;
}

bool ck_store_put(ck_store *store, const char *name, GBytes *bytes, GError **error)
{
	struct ck_call call = {.store = store, .counter = &store->puts, .error = error};

	return send_object(&call, store->backend->ops->put, name, bytes);
}

/*
 * After a lost reply, the object in the way may be our own. Taking it for a rival's would have the
 * caller commit twice, so a difference counts only when two reads agree on it: nothing above us
 * checks these bytes for damage on the way.
 */
static bool holds_our_bytes(ck_store *store, const char *name, GBytes *ours, GError **error)
{
	g_autoptr(GBytes) previous = NULL;

	for (unsigned reads = 0; reads < CK_MOST_READINGS; reads++) {
		g_autoptr(GError) failure = NULL;
		g_autoptr(GBytes) stored =
			get(store, name, 0, g_bytes_get_size(ours) + 1, 0, &failure);

		if (ck_error_is(failure, ENOENT))
			break;
		if (!stored)
			return ck_fail_with(error, failure);
		if (g_bytes_equal(stored, ours))
			return true;
		if (previous && g_bytes_equal(stored, previous))
			return ck_fail(error, EEXIST, "%s: %s exists", store->backend->location,
				       name);
		g_bytes_unref(previous);
		previous = g_steal_pointer(&stored);
	}
	return ck_fail(error, EIO,
		       "%s: cannot tell whether %s was stored: it keeps changing or is gone",
		       store->backend->location, name);
}

bool ck_store_create(ck_store *store, const char *name, GBytes *bytes, GError **error)
{
	g_autoptr(GError) failure = NULL;
	struct ck_call call = {.store = store, .counter = &store->puts, .error = &failure};

	if (send_object(&call, store->backend->ops->create, name, bytes))
		return true;
	if (ck_error_is(failure, EEXIST) && call.retries)
		return holds_our_bytes(store, name, bytes, error);
	return ck_fail_with(error, failure);
}

static bool delete_batch(ck_store *store, const char *const *names, size_t count, GError **error)
{
	struct ck_call call = {.store = store, .counter = &store->deletes, .error = error};

	while (ck_call_attempt(&call))
		if (store->backend->ops->delete (store->backend, names, count, &call.failure))
			return true;
	return false;
}

bool ck_store_delete(ck_store *store, const char *const *names, size_t count, GError **error)
{
	size_t batch = store->backend->deletes_singly ? 1 : CK_DELETE_BATCH;

	for (size_t done = 0; done < count; done += batch)
		if (!delete_batch(store, names + done, MIN(count - done, batch), error))
			return false;
	return true;
}

static bool make_place(ck_store *store, GError **error)
{
	struct ck_call call = {.store = store, .error = error};

	while (ck_call_attempt(&call))
		if (store->backend->ops->prepare(store->backend, &call.failure))
			return true;
	return false;
}

static bool probe(ck_store *store, const char *name, GError **error)
{
	g_autoptr(GBytes) first = g_bytes_new_static("first", 5);
	g_autoptr(GBytes) second = g_bytes_new_static("second", 6);
	g_autoptr(GError) refusal = NULL;

	if (!ck_store_create(store, name, first, error))
		return false;
	if (!ck_store_create(store, name, second, &refusal) && !ck_error_is(refusal, EEXIST))
		return ck_fail_with(error, refusal);

	g_autoptr(GError) loss = NULL;
	if (refusal && holds_our_bytes(store, name, first, &loss))
		return true;
	if (loss && !ck_error_is(loss, EEXIST))
		return ck_fail_with(error, loss);
	return ck_fail(error, ENOTSUP,
		       "%s: the store ignores conditional writes (If-None-Match), so writers could "
		       "overwrite each other's commits; use a store that honours them",
		       store->backend->location);
}

bool ck_store_prepare(ck_store *store, GError **error)
{
	g_autofree char *name = ck_temporary_name("");
	g_autoptr(GError) failure = NULL;

	if (store->backend->ops->prepare && !make_place(store, error))
		return false;
	if (probe(store, name, &failure))
		return delete_batch(store, (const char *[]){name}, 1, error);
	if (ck_error_is(failure, ENOTSUP))
		delete_batch(store, (const char *[]){name}, 1, NULL);
	return ck_fail_with(error, failure);
}
