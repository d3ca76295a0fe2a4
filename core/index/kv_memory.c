#include "core/index/engine.h"
#include "core/util/scope.h"

struct memory {
	struct ck_kv_engine engine;
	pthread_mutex_t lock;
	GHashTable *pairs; /* GBytes to GBytes */
};

static bool get(struct ck_kv_engine *engine, struct ck_span key, GBytes **value, GError **error)
{
	struct memory *memory = (struct memory *)engine;
	g_autoptr(GBytes) wanted = g_bytes_new_static(key.bytes, key.size);

	CK_LOCK(&memory->lock);
	GBytes *found = g_hash_table_lookup(memory->pairs, wanted);
	*value = found ? g_bytes_ref(found) : NULL;
	return true;
}

static bool scan(struct ck_kv_engine *engine, uint8_t space, ck_kv_visit_fn *visit, void *context,
		 GError **error)
{
	struct memory *memory = (struct memory *)engine;
	GHashTableIter each;

	CK_LOCK(&memory->lock);
	g_hash_table_iter_init(&each, memory->pairs);
	for (void *key, *value; g_hash_table_iter_next(&each, &key, &value);)
		if (*(const uint8_t *)g_bytes_get_data(key, NULL) == space)
			visit(ck_span_of(key), ck_span_of(value), context);
	return true;
}

static bool write_batch(struct ck_kv_engine *engine, const ck_kv_batch *batch, GError **error)
{
	struct memory *memory = (struct memory *)engine;
	struct ck_wire cursor = {0};

	CK_LOCK(&memory->lock);
	for (struct ck_span key, value; ck_kv_batch_next(batch, &cursor, &key, &value);) {
		g_autoptr(GBytes) copy = g_bytes_new(key.bytes, key.size);

		if (value.bytes)
			g_hash_table_replace(memory->pairs, g_steal_pointer(&copy),
					     g_bytes_new(value.bytes, value.size));
		else
			g_hash_table_remove(memory->pairs, copy);
	}
	return true;
}

static void close_engine(struct ck_kv_engine *engine, bool discard)
{
	g_hash_table_unref(((struct memory *)engine)->pairs);
	g_free(engine);
}

struct ck_kv_engine *ck_kv_memory_new(void)
{
	static const struct ck_kv_engine_ops ops = {get, scan, write_batch, close_engine};
	struct memory *memory = g_new(struct memory, 1);

	*memory = (struct memory){
		.engine.ops = &ops,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.pairs = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
					       (GDestroyNotify)g_bytes_unref,
					       (GDestroyNotify)g_bytes_unref),
	};
	return &memory->engine;
}
