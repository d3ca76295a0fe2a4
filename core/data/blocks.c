#include "core/data/blocks.h"

#include "core/util/lru.h"
#include "core/util/scope.h"

#define CAPACITY (32 * CK_MIB)

struct key {
	struct ck_pack_id pack;
	uint32_t number;
};

struct ck_blocks {
	ck_log *log;
	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t loaded;
	ck_lru *kept;
	GHashTable *loading; /* keys, on the stacks of the threads that load them */
};

static gboolean keys_equal(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct key)) == 0;
}

ck_blocks *ck_blocks_new(ck_log *log)
{
	ck_blocks *blocks = g_new(ck_blocks, 1);

	*blocks = (ck_blocks){
		.log = log,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.loaded = PTHREAD_COND_INITIALIZER,
		.kept = ck_lru_new(sizeof(struct key), CAPACITY, (GDestroyNotify)g_bytes_unref),
		.loading = g_hash_table_new(ck_id_hash, keys_equal),
	};
	return blocks;
}

void ck_blocks_free(ck_blocks *blocks)
{
	ck_lru_free(blocks->kept);
	g_hash_table_unref(blocks->loading);
	g_free(blocks);
}

/* NULL makes the caller the one who loads it. */
static GBytes *find_or_take_on(ck_blocks *blocks, struct key *key)
{
	CK_LOCK(&blocks->lock);
	while (g_hash_table_contains(blocks->loading, key))
		pthread_cond_wait(&blocks->loaded, &blocks->lock);

	GBytes *block = ck_lru_get(blocks->kept, key);
	if (block)
		return g_bytes_ref(block);
	g_hash_table_add(blocks->loading, key);
	return NULL;
}

static GBytes *get_block(ck_blocks *blocks, const struct ck_pack *pack, uint32_t number,
			 GError **error)
{
	struct key key = {pack->id, number};
	GBytes *block = find_or_take_on(blocks, &key);
	if (block)
		return block;

	uint32_t start = number * CK_BLOCK_SIZE;
	block = ck_log_read_pack(blocks->log, pack, start,
				 MIN(CK_BLOCK_SIZE, pack->trailer_offset - start), error);

	CK_LOCK(&blocks->lock);
	if (block)
		ck_lru_put(blocks->kept, &key, g_bytes_ref(block), g_bytes_get_size(block));
	g_hash_table_remove(blocks->loading, &key);
	pthread_cond_broadcast(&blocks->loaded);
	return block;
}

GBytes *ck_blocks_read(ck_blocks *blocks, const struct ck_pack *pack, uint32_t offset,
		       uint32_t size, GError **error)
{
	uint32_t number = offset / CK_BLOCK_SIZE, within = offset % CK_BLOCK_SIZE;
	g_autoptr(GBytes) first = get_block(blocks, pack, number, error);
	if (!first)
		return NULL;
	if (within + size <= CK_BLOCK_SIZE)
		return g_bytes_new_from_bytes(first, within, size);

	g_autoptr(GBytes) second = get_block(blocks, pack, number + 1, error);
	if (!second)
		return NULL;

	GByteArray *joined = g_byte_array_sized_new(size);
	ck_wire_put(joined, ck_span_of(first).bytes + within, CK_BLOCK_SIZE - within);
	ck_wire_put(joined, ck_span_of(second).bytes, size - joined->len);
	return g_byte_array_free_to_bytes(joined);
}

void ck_blocks_forget(ck_blocks *blocks, const struct ck_pack_id *pack, uint32_t offset)
{
	CK_LOCK(&blocks->lock);
	ck_lru_remove(blocks->kept, &(struct key){*pack, offset / CK_BLOCK_SIZE});
}
