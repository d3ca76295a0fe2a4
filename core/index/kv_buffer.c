/*
 * Recent changes, in a hash table in front of another engine. Our keys are hashes, which a skip
 * list takes several times faster in sorted bulk, and the newest are the ones most asked for.
 */
#include "core/format/checksum.h"
#include "core/index/engine.h"
#include "core/util/io.h"
#include "core/util/scope.h"

#define CAPACITY (16 * CK_MIB)
#define CHANGE_OVERHEAD 160 /* of the allocations and the table's slot */

struct change {
	uint8_t key_size;
	struct ck_kv_key key; /* padded with zeros */
	GBytes *value;	      /* NULL deletes */
};

struct buffer {
	struct ck_kv_engine engine;
	struct ck_kv_engine *behind;
	pthread_rwlock_t lock; /* guards the rest */
	GHashTable *changes;
	size_t size;
};

static struct change change_of(struct ck_span key)
{
	struct change change = {.key_size = key.size};

	g_assert(key.size <= sizeof(change.key));
	memcpy(change.key.bytes, key.bytes, key.size);
	return change;
}

static guint hash_change(const void *change)
{
	return ck_checksum(&((const struct change *)change)->key, sizeof(struct ck_kv_key));
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	int order = memcmp(&a->key, &b->key, sizeof(a->key));

	return order ? order : a->key_size - b->key_size;
}

static gboolean same_key(const void *a, const void *b)
{
	return compare_changes(a, b) == 0;
}

static void free_change(void *change)
{
	g_bytes_unref(((struct change *)change)->value);
	g_free(change);
}

/* As one batch, so that a crash still loses only whole ones. The caller holds the lock. */
static bool spill(struct buffer *buffer, GError **error)
{
	g_autoptr(ck_kv_batch) batch = ck_kv_batch_new();
	g_autoptr(GList) all = g_list_sort(g_hash_table_get_keys(buffer->changes), compare_changes);

	for (const GList *each = all; each; each = each->next) {
		const struct change *change = each->data;
		struct ck_span key = {change->key.bytes, change->key_size};

		if (change->value)
			ck_kv_batch_put(batch, key, ck_span_of(change->value));
		else
			ck_kv_batch_delete(batch, key);
	}
	if (all && !buffer->behind->ops->write(buffer->behind, batch, error))
		return false;
	g_hash_table_remove_all(buffer->changes);
	buffer->size = 0;
	return true;
}

static bool get(struct ck_kv_engine *engine, struct ck_span key, GBytes **value, GError **error)
{
	struct buffer *buffer = (struct buffer *)engine;
	struct change wanted = change_of(key);

	CK_READ_LOCK(&buffer->lock);
	const struct change *change = g_hash_table_lookup(buffer->changes, &wanted);
	if (!change)
		return buffer->behind->ops->get(buffer->behind, key, value, error);
	*value = change->value ? g_bytes_ref(change->value) : NULL;
	return true;
}

static bool scan(struct ck_kv_engine *engine, uint8_t space, ck_kv_visit_fn *visit, void *context,
		 GError **error)
{
	struct buffer *buffer = (struct buffer *)engine;
	{
		CK_WRITE_LOCK(&buffer->lock);
		if (!spill(buffer, error))
			return false;
	}
	return buffer->behind->ops->scan(buffer->behind, space, visit, context, error);
}

static bool write_batch(struct ck_kv_engine *engine, const ck_kv_batch *batch, GError **error)
{
	struct buffer *buffer = (struct buffer *)engine;
	struct ck_wire cursor = {0};

	CK_WRITE_LOCK(&buffer->lock);
	for (struct ck_span key, value; ck_kv_batch_next(batch, &cursor, &key, &value);) {
		struct change change = change_of(key);

		change.value = value.bytes ? g_bytes_new(value.bytes, value.size) : NULL;
		g_hash_table_add(buffer->changes, g_memdup2(&change, sizeof(change)));
		buffer->size += CHANGE_OVERHEAD + value.size;
	}
	return buffer->size < CAPACITY || spill(buffer, error);
}

static void close_engine(struct ck_kv_engine *engine, bool discard)
{
	struct buffer *buffer = (struct buffer *)engine;

	buffer->behind->ops->close(buffer->behind, discard || !spill(buffer, NULL));
	g_hash_table_unref(buffer->changes);
	g_free(buffer);
}

struct ck_kv_engine *ck_kv_buffer_new(struct ck_kv_engine *behind)
{
	static const struct ck_kv_engine_ops ops = {get, scan, write_batch, close_engine};
	struct buffer *buffer = g_new(struct buffer, 1);

	*buffer = (struct buffer){
		.engine.ops = &ops,
		.behind = behind,
		.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
		.changes = g_hash_table_new_full(hash_change, same_key, free_change, NULL),
	};
	return &buffer->engine;
}
