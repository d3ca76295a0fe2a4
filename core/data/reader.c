#include "core/data/reader.h"

#include "core/data/load.h"
#include "core/util/lru.h"
#include "core/util/scope.h"

#include <stdatomic.h>

#define PREFETCH_BATCH (4 * CK_MIB)
/* Few, since each one that stays pins a piece of heap between the large buffers of a long read. */
#define LISTS_KEPT CK_MIB
#define THREADS_MIN 8
#define PREFETCHERS_MIN 12

struct ck_reader {
	const struct ck_data *data;
	ck_blocks *blocks;
	ck_pool *pool;
	/* Apart from `pool`, whose tasks may be waiting for a prefetch. */
	ck_pool *prefetchers;
	ck_group *prefetches;
	_Atomic uint64_t from_cache, from_store;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t landed;
	ck_lru *memory; /* chunks that somebody is about to ask for */
	ck_lru *lists;
	GHashTable *flights; /* ids being fetched, to true if another thread waits for them */
	size_t prefetching;  /* bytes */
};

struct prefetch {
	ck_reader *reader;
	GArray *loads;
	size_t size;
};

ck_reader *ck_reader_new(const struct ck_data *data)
{
	ck_reader *reader = g_new(ck_reader, 1);

	*reader = (ck_reader){
		.data = data,
		.blocks = ck_blocks_new(data->log),
		.pool = ck_pool_new(data->cores ? MAX(THREADS_MIN, data->cores) : 0),
		.prefetchers = ck_pool_new(data->cores ? MAX(PREFETCHERS_MIN, data->cores) : 0),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.landed = PTHREAD_COND_INITIALIZER,
		.memory = ck_lru_new(CK_ID_SIZE, CK_PREFETCH_MAX, (GDestroyNotify)g_bytes_unref),
		.lists = ck_lru_new(CK_ID_SIZE, LISTS_KEPT, (GDestroyNotify)g_bytes_unref),
		.flights = g_hash_table_new(ck_id_hash, ck_id_equal),
	};
	reader->prefetches = ck_group_new(reader->prefetchers, UINT_MAX);
	return reader;
}

void ck_reader_free(ck_reader *reader)
{
	if (!reader)
		return;
	ck_group_free(reader->prefetches);
	ck_pool_free(reader->prefetchers);
	ck_pool_free(reader->pool);
	ck_blocks_free(reader->blocks);
	ck_lru_free(reader->memory);
	ck_lru_free(reader->lists);
	g_hash_table_unref(reader->flights);
	g_free(reader);
}

const struct ck_data *ck_reader_data(const ck_reader *reader)
{
	return reader->data;
}

struct ck_read_counters ck_reader_counters(ck_reader *reader)
{
	return (struct ck_read_counters){reader->from_cache, reader->from_store};
}

ck_blocks *ck_reader_blocks(ck_reader *reader)
{
	return reader->blocks;
}

ck_pool *ck_reader_pool(ck_reader *reader)
{
	return reader->pool;
}

/* A copy, since `bytes` may be a slice that keeps a whole batch alive. */
static void keep_copy(ck_reader *reader, ck_lru *where, const struct ck_id *id, GBytes *bytes)
{
	struct ck_span span = ck_span_of(bytes);
	GBytes *copy = g_bytes_new(span.bytes, span.size);

	CK_LOCK(&reader->lock);
	ck_lru_put(where, id, copy, span.size);
}

void ck_reader_keep(ck_reader *reader, const struct ck_id *id, GBytes *bytes)
{
	keep_copy(reader, reader->memory, id, bytes);
}

/* Waits for chunks that are on their way, and takes those that are in memory. */
static void take_from_memory(ck_reader *reader, struct ck_load *loads, size_t count)
{
	CK_LOCK(&reader->lock);
	for (size_t i = 0; i < count; i++) {
		for (void *id;
		     !loads[i].bytes &&
		     g_hash_table_lookup_extended(reader->flights, &loads[i].id, &id, NULL);) {
			g_hash_table_insert(reader->flights, id, GINT_TO_POINTER(true));
			pthread_cond_wait(&reader->landed, &reader->lock);
		}

		GBytes *bytes = loads[i].bytes ? NULL : ck_lru_get(reader->memory, &loads[i].id);
		if (bytes)
			loads[i].bytes = g_bytes_ref(bytes);
	}
	for (size_t i = 0; i < count; i++)
		ck_lru_remove(reader->memory, &loads[i].id);
}

/* The caller holds the lock. `flying` has room, so its ids stay where they are. */
static bool take_off(ck_reader *reader, GArray *flying, const struct ck_id *id, bool awaited)
{
	if (g_hash_table_contains(reader->flights, id) || ck_lru_get(reader->memory, id))
		return false;
	g_array_append_vals(flying, &(struct ck_load){.id = *id}, 1);
	g_hash_table_insert(reader->flights,
			    &g_array_index(flying, struct ck_load, flying->len - 1),
			    GINT_TO_POINTER(awaited));
	return true;
}

static bool fly(ck_reader *reader, GArray *flying, GError **error)
{
	struct ck_load *loads = (struct ck_load *)flying->data;
	bool loaded = ck_load_from_store(reader->data, reader->blocks, loads, flying->len, error);

	CK_LOCK(&reader->lock);
	for (size_t i = 0; i < flying->len; i++) {
		if (loads[i].bytes && g_hash_table_lookup(reader->flights, &loads[i].id))
			ck_lru_put(reader->memory, &loads[i].id, g_bytes_ref(loads[i].bytes),
				   g_bytes_get_size(loads[i].bytes));
		if (loads[i].bytes)
			reader->from_store += g_bytes_get_size(loads[i].bytes);
		g_hash_table_remove(reader->flights, &loads[i].id);
	}
	pthread_cond_broadcast(&reader->landed);
	return loaded;
}

static void clear_load(void *load)
{
	ck_loads_clear(load, 1);
}

static GArray *new_loads(size_t room)
{
	GArray *loads = g_array_sized_new(false, false, sizeof(struct ck_load), room);

	g_array_set_clear_func(loads, clear_load);
	return loads;
}

/* Fetches the loads that no other thread is fetching. */
static bool fetch_own_share(ck_reader *reader, struct ck_load *loads, size_t count, GError **error)
{
	g_autoptr(GArray) flying = new_loads(count);
	g_autoptr(GHashTable) fetched = g_hash_table_new(ck_id_hash, ck_id_equal);

	pthread_mutex_lock(&reader->lock);
	for (size_t i = 0; i < count; i++)
		if (!loads[i].bytes)
			take_off(reader, flying, &loads[i].id, false);
	pthread_mutex_unlock(&reader->lock);
	if (!fly(reader, flying, error))
		return false;

	for (size_t i = 0; i < flying->len; i++)
		g_hash_table_add(fetched, &g_array_index(flying, struct ck_load, i));
	for (size_t i = 0; i < count; i++) {
		const struct ck_load *load = g_hash_table_lookup(fetched, &loads[i].id);

		if (load && !loads[i].bytes)
			loads[i].bytes = g_bytes_ref(load->bytes);
	}
	return true;
}

static bool load_all(ck_reader *reader, struct ck_load *loads, size_t count, GError **error)
{
	const struct ck_data *data = reader->data;

	for (bool synced = false; ck_loads_missing(loads, count); synced = true) {
		g_autoptr(GError) failure = NULL;

		/* Another process may have cached chunks that our index has yet to learn of. */
		if (synced)
			ck_index_sync(data->index, CK_KIND_DATA, &failure);
		take_from_memory(reader, loads, count);
		reader->from_cache += ck_load_from_cache(data, loads, count);
		if (!ck_loads_missing(loads, count))
			break;
		if (failure)
			return ck_fail_with(error, failure);
		if (synced && !fetch_own_share(reader, loads, count, error))
			return false;
	}
	return true;
}

static GArray *loads_for(const struct ck_extent *extents, size_t count)
{
	GArray *loads = new_loads(count);

	for (size_t i = 0; i < count; i++)
		g_array_append_vals(loads, &(struct ck_load){.id = extents[i].id}, 1);
	return loads;
}

static GPtrArray *hand_over(GArray *loads, const struct ck_extent *extents, GError **error)
{
	g_autoptr(GPtrArray) chunks =
		g_ptr_array_new_full(loads->len, (GDestroyNotify)g_bytes_unref);

	for (size_t i = 0; i < loads->len; i++) {
		struct ck_load *load = &g_array_index(loads, struct ck_load, i);

		if (ck_span_of(load->bytes).size != extents[i].size) {
			g_set_error(error, CK_ERROR, EBADMSG, "chunk %.16s has the wrong size",
				    ck_id_hex(&load->id).text);
			return NULL;
		}
		g_ptr_array_add(chunks, g_steal_pointer(&load->bytes));
	}
	return g_steal_pointer(&chunks);
}

GPtrArray *ck_reader_get(ck_reader *reader, const struct ck_extent *extents, size_t count,
			 GError **error)
{
	g_autoptr(GArray) loads = loads_for(extents, count);

	if (!load_all(reader, (struct ck_load *)loads->data, count, error))
		return NULL;
	return hand_over(loads, extents, error);
}

GPtrArray *ck_reader_get_local(ck_reader *reader, const struct ck_extent *extents, size_t count)
{
	g_autoptr(GArray) loads = loads_for(extents, count);
	uint64_t found = ck_load_from_cache(reader->data, (struct ck_load *)loads->data, count);
	GPtrArray *chunks = hand_over(loads, extents, NULL);

	reader->from_cache += chunks ? found : 0;
	return chunks;
}

GBytes *ck_reader_get_node(ck_reader *reader, const struct ck_id *id, GError **error)
{
	const struct ck_data *data = reader->data;
	struct ck_load load = {.id = *id};
	g_autoptr(GError) failure = NULL;

	if (ck_load_from_cache(data, &load, 1))
		return load.bytes;
	ck_index_sync(data->index, CK_KIND_TREE, &failure);
	if (ck_load_from_cache(data, &load, 1))
		return load.bytes;
	if (failure)
		g_propagate_error(error, g_steal_pointer(&failure));
	else
		ck_load_from_store(data, reader->blocks, &load, 1, error);
	return load.bytes;
}

GArray *ck_reader_get_list(ck_reader *reader, const struct ck_content *list, GError **error)
{
	g_autoptr(GBytes) bytes = NULL;

	pthread_mutex_lock(&reader->lock);
	if ((bytes = ck_lru_get(reader->lists, &list->id)))
		g_bytes_ref(bytes);
	pthread_mutex_unlock(&reader->lock);
	if (!bytes) {
		if (!(bytes = ck_reader_get_node(reader, &list->id, error)))
			return NULL;
		keep_copy(reader, reader->lists, &list->id, bytes);
	}

	GArray *parts = ck_list_decode(ck_span_of(bytes), list, error);
	if (!parts)
		g_prefix_error(error, "chunk list %.16s: ", ck_id_hex(&list->id).text);
	return parts;
}

static bool run_prefetch(void *task, GError **error)
{
	struct prefetch *prefetch = task;
	ck_reader *reader = prefetch->reader;

	/* Whoever reads these chunks meets the same error, and can report it. */
	fly(reader, prefetch->loads, NULL);
	g_array_unref(prefetch->loads);

	CK_LOCK(&reader->lock);
	reader->prefetching -= prefetch->size;
	g_free(prefetch);
	return true;
}

/* Takes extents from *next on, for one request's worth. NULL if there is nothing more to start. */
static struct prefetch *gather(ck_reader *reader, const struct ck_extent *extents,
			       const struct ck_cache_item *items, size_t count, size_t *next)
{
	struct prefetch prefetch = {reader, new_loads(count - *next), 0};

	CK_LOCK(&reader->lock);
	if (reader->prefetching < CK_PREFETCH_MAX / 2)
		for (; *next < count && prefetch.size < PREFETCH_BATCH; ++*next)
			if (!items[*next].found &&
			    take_off(reader, prefetch.loads, &extents[*next].id, true))
				prefetch.size += extents[*next].size;
	if (!prefetch.loads->len) {
		g_array_unref(prefetch.loads);
		return NULL;
	}
	reader->prefetching += prefetch.size;
	return g_memdup2(&prefetch, sizeof(prefetch));
}

/* `found` is set for the extents that need no fetch. Tells the disks of those that they have. */
static struct ck_cache_item *survey_cache(ck_reader *reader, const struct ck_extent *extents,
					  size_t count)
{
	struct ck_cache_item *items = g_new0(struct ck_cache_item, count);
	g_autofree struct ck_cache_item *known = g_new0(struct ck_cache_item, count);
	g_autofree struct ck_place *local = g_new(struct ck_place, count);
	size_t known_count = 0, local_count = 0;

	for (size_t i = 0; i < count; i++) {
		items[i].found = ck_id_is_zero(&extents[i].id);
		if (!items[i].found && ck_load_place(reader->data, &extents[i].id, &items[i].place))
			known[known_count++] = items[i];
	}
	ck_cache_probe(reader->data->cache, known, known_count);
	for (size_t i = 0, next = 0; i < count; i++)
		if (items[i].place.size && (items[i].found = known[next++].found))
			local[local_count++] = items[i].place;
	ck_cache_prefetch(reader->data->cache, local, local_count);
	return items;
}

void ck_reader_hint(ck_reader *reader, const struct ck_extent *extents, size_t count)
{
	g_free(survey_cache(reader, extents, count));
}

void ck_reader_prefetch(ck_reader *reader, const struct ck_extent *extents, size_t count)
{
	g_autofree struct ck_cache_item *items = survey_cache(reader, extents, count);
	size_t next = 0;

	for (struct prefetch *batch; (batch = gather(reader, extents, items, count, &next));)
		ck_group_run(reader->prefetches, run_prefetch, batch);
}
