#include "core/index/engine.h"
#include "core/util/scope.h"

#include <stdatomic.h>

struct ck_kv {
	char **directories;
	pthread_rwlock_t lock; /* shared to use the engine, exclusive to replace it */
	struct ck_kv_engine *engine;
	size_t next_directory;
	atomic_uint losses;
};

/* Each change is a key, whether a value follows, and the value. */
struct ck_kv_batch {
	GByteArray *bytes;
};

ck_kv *ck_kv_open(const char *const *directories)
{
	ck_kv *kv = g_new(ck_kv, 1);

	*kv = (ck_kv){
		.directories = g_strdupv((char **)directories),
		.lock = PTHREAD_RWLOCK_INITIALIZER,
	};
	return kv;
}

void ck_kv_free(ck_kv *kv)
{
	if (!kv)
		return;
	if (kv->engine)
		kv->engine->ops->close(kv->engine, false);
	g_strfreev(kv->directories);
	g_free(kv);
}

unsigned ck_kv_losses(ck_kv *kv)
{
	return kv->losses;
}

static void open_engine(ck_kv *kv)
{
	CK_WRITE_LOCK(&kv->lock);
	while (!kv->engine && kv->directories[kv->next_directory]) {
		g_autoptr(GError) error = NULL;

		kv->engine = ck_kv_rocksdb_open(kv->directories[kv->next_directory++], &error);
		if (error)
			g_message("no room for the local index: %s", error->message);
	}
	if (!kv->engine)
		kv->engine = ck_kv_memory_new();
}

/* Returns with the lock shared. */
static struct ck_kv_engine *enter(ck_kv *kv)
{
	for (;;) {
		pthread_rwlock_rdlock(&kv->lock);
		if (kv->engine)
			return kv->engine;
		pthread_rwlock_unlock(&kv->lock);
		open_engine(kv);
	}
}

/* Takes `error`. */
static void leave(ck_kv *kv, GError *error)
{
	unsigned losses = kv->losses;

	pthread_rwlock_unlock(&kv->lock);
	if (!error)
		return;

	CK_WRITE_LOCK(&kv->lock);
	if (kv->losses == losses) {
		g_message("rebuilding the local index: %s", error->message);
		kv->engine->ops->close(kv->engine, true);
		kv->engine = NULL;
		kv->losses++;
	}
	g_error_free(error);
}

GBytes *ck_kv_get(ck_kv *kv, struct ck_span key)
{
	struct ck_kv_engine *engine = enter(kv);
	GError *error = NULL;
	GBytes *value = NULL;

	engine->ops->get(engine, key, &value, &error);
	leave(kv, error);
	return value;
}

void ck_kv_scan(ck_kv *kv, enum ck_kv_space space, ck_kv_visit_fn *visit, void *context)
{
	struct ck_kv_engine *engine = enter(kv);
	GError *error = NULL;

	engine->ops->scan(engine, space, visit, context, &error);
	leave(kv, error);
}

void ck_kv_write(ck_kv *kv, ck_kv_batch *batch)
{
	if (!batch->bytes->len)
		return;

	struct ck_kv_engine *engine = enter(kv);
	GError *error = NULL;

	engine->ops->write(engine, batch, &error);
	leave(kv, error);
	g_byte_array_set_size(batch->bytes, 0);
}

ck_kv_batch *ck_kv_batch_new(void)
{
	ck_kv_batch *batch = g_new(ck_kv_batch, 1);

	batch->bytes = g_byte_array_new();
	return batch;
}

void ck_kv_batch_free(ck_kv_batch *batch)
{
	if (batch)
		g_byte_array_unref(batch->bytes);
	g_free(batch);
}

void ck_kv_batch_put(ck_kv_batch *batch, struct ck_span key, struct ck_span value)
{
	ck_wire_put_string(batch->bytes, key);
	ck_wire_put_number(batch->bytes, true);
	ck_wire_put_string(batch->bytes, value);
}

void ck_kv_batch_delete(ck_kv_batch *batch, struct ck_span key)
{
	ck_wire_put_string(batch->bytes, key);
	ck_wire_put_number(batch->bytes, false);
}

bool ck_kv_batch_next(const ck_kv_batch *batch, struct ck_wire *cursor, struct ck_span *key,
		      struct ck_span *value)
{
	if (!cursor->rest.bytes)
		cursor->rest = ck_span_of_array(batch->bytes);
	if (!cursor->rest.size)
		return false;

	*key = ck_wire_get_string(cursor, SIZE_MAX);
	bool present = ck_wire_get_number(cursor, true);
	*value = present ? ck_wire_get_string(cursor, SIZE_MAX) : (struct ck_span){0};
	if (present && !value->bytes)
		*value = ck_span_of_text("");
	return true;
}
