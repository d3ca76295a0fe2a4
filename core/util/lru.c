#include "core/util/lru.h"

#include <string.h>
#include <xxhash.h>

struct ck_lru {
	GHashTable *slots; /* by struct key */
	GQueue order;	   /* most recent first */
	size_t key_size, capacity, weight;
	GDestroyNotify free_value;
};

struct key {
	const void *bytes;
	size_t size;
};

struct slot {
	struct key key;
	GList link;
	void *value;
	size_t weight;
	char key_bytes[];
};

static guint hash_key(const void *pointer)
{
	const struct key *key = pointer;

	return XXH3_64bits(key->bytes, key->size);
}

static gboolean keys_equal(const void *left, const void *right)
{
	const struct key *a = left, *b = right;

	return memcmp(a->bytes, b->bytes, a->size) == 0;
}

ck_lru *ck_lru_new(size_t key_size, size_t capacity, GDestroyNotify free_value)
{
	ck_lru *lru = g_new(ck_lru, 1);

	*lru = (ck_lru){
		.slots = g_hash_table_new(hash_key, keys_equal),
		.key_size = key_size,
		.capacity = capacity,
		.free_value = free_value,
	};
	return lru;
}

static struct slot *find(ck_lru *lru, const void *key)
{
	return g_hash_table_lookup(lru->slots, &(struct key){key, lru->key_size});
}

static void drop(ck_lru *lru, struct slot *slot)
{
	g_hash_table_remove(lru->slots, slot);
	g_queue_unlink(&lru->order, &slot->link);
	lru->weight -= slot->weight;
	lru->free_value(slot->value);
	g_free(slot);
}

void ck_lru_clear(ck_lru *lru)
{
	while (lru->order.length)
		drop(lru, g_queue_peek_tail(&lru->order));
}

void ck_lru_free(ck_lru *lru)
{
	ck_lru_clear(lru);
	g_hash_table_unref(lru->slots);
	g_free(lru);
}

void *ck_lru_get(ck_lru *lru, const void *key)
{
	struct slot *slot = find(lru, key);

	if (!slot)
		return NULL;
	g_queue_unlink(&lru->order, &slot->link);
	g_queue_push_head_link(&lru->order, &slot->link);
	return slot->value;
}

void ck_lru_remove(ck_lru *lru, const void *key)
{
	struct slot *slot = find(lru, key);

	if (slot)
		drop(lru, slot);
}

void ck_lru_put(ck_lru *lru, const void *key, void *value, size_t weight)
{
	struct slot *slot = g_malloc(sizeof(*slot) + lru->key_size);

	*slot = (struct slot){.link.data = slot, .value = value, .weight = weight + sizeof(*slot)};
	slot->key = (struct key){memcpy(slot->key_bytes, key, lru->key_size), lru->key_size};
	ck_lru_remove(lru, key);
	while (lru->order.length && lru->weight + slot->weight > lru->capacity)
		drop(lru, g_queue_peek_tail(&lru->order));
	g_hash_table_add(lru->slots, slot);
	g_queue_push_head_link(&lru->order, &slot->link);
	lru->weight += slot->weight;
}
