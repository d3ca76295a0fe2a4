#include "core/data/load.h"

#include "core/data/fetch.h"

/* Each further round takes another compaction that moved the chunk in the meantime. */
#define ROUNDS_MAX 16

void ck_loads_clear(struct ck_load *loads, size_t count)
{
	for (size_t i = 0; i < count; i++)
		g_clear_pointer(&loads[i].bytes, g_bytes_unref);
}

bool ck_load_place(const struct ck_data *data, const struct ck_id *id, struct ck_place *place)
{
	g_autoptr(GArray) copies = ck_index_copies(data->index, id);

	if (copies)
		*place = g_array_index(copies, struct ck_chunk, 0).place;
	return copies;
}

/* Hosts that stored a chunk at the same moment gave it a home each. */
static void try_other_homes(const struct ck_data *data, const GArray *copies,
			    struct ck_cache_item *item)
{
	struct ck_place first = item->place;

	for (size_t i = 1; i < copies->len && !item->found; i++) {
		item->place = g_array_index(copies, struct ck_chunk, i).place;
		if (item->place.home != first.home && item->place.size == first.size)
			ck_cache_read(data->cache, item, 1);
	}
}

uint64_t ck_load_from_cache(const struct ck_data *data, struct ck_load *loads, size_t count)
{
	g_autofree struct ck_cache_item *items = g_new(struct ck_cache_item, count);
	g_autofree struct ck_load **owners = g_new(struct ck_load *, count);
	g_autoptr(GPtrArray) copies_of = g_ptr_array_new_full(count, (GDestroyNotify)g_array_unref);
	size_t known = 0, total = 0;

	for (size_t i = 0; i < count; i++) {
		GArray *copies = loads[i].bytes ? NULL : ck_index_copies(data->index, &loads[i].id);
		if (!copies)
			continue;

		struct ck_place place = g_array_index(copies, struct ck_chunk, 0).place;
		items[known] = (struct ck_cache_item){.place = place};
		owners[known++] = &loads[i];
		g_ptr_array_add(copies_of, copies);
		total += place.size;
	}

	uint8_t *start = g_malloc(total);
	g_autoptr(GBytes) buffer = g_bytes_new_take(start, total);
	for (size_t i = 0, offset = 0; i < known; offset += items[i++].place.size)
		items[i].bytes = start + offset;
	ck_cache_read(data->cache, items, known);

	uint64_t found = 0;
	for (size_t i = 0; i < known; i++) {
		try_other_homes(data, copies_of->pdata[i], &items[i]);
		if (!items[i].found)
			continue;
		owners[i]->bytes =
			g_bytes_new_from_bytes(buffer, items[i].bytes - start, items[i].place.size);
		found += items[i].place.size;
	}
	return found;
}

static void keep_in_cache(const struct ck_data *data, const GArray *wants)
{
	g_autofree struct ck_cache_item *items = g_new(struct ck_cache_item, wants->len);

	for (size_t i = 0; i < wants->len; i++) {
		const struct ck_want *want = &g_array_index(wants, struct ck_want, i);

		items[i] = (struct ck_cache_item){want->chunk.place,
						  (uint8_t *)ck_span_of(want->plain).bytes,
						  .found = !want->plain};
	}
	ck_cache_write(data->cache, items, wants->len);
}

/* Loads what it can from such packs. Sets *problem to the first reason why it could not. */
static bool fetch_from(const struct ck_data *data, ck_blocks *blocks, enum ck_packs_wanted packs,
		       struct ck_load *loads, size_t count, GError **problem, GError **error)
{
	g_autoptr(ck_resolver) resolver = ck_resolver_new(data->index, data->log, packs);
	g_autoptr(GArray) wants = ck_wants_new();
	g_autofree struct ck_load **owners = g_new(struct ck_load *, count);
	size_t wanted = 0;

	for (size_t i = 0; i < count; i++) {
		const struct ck_chunk *chunk =
			loads[i].bytes ? NULL : ck_resolver_find(resolver, &loads[i].id);

		if (chunk) {
			owners[wanted++] = &loads[i];
			ck_wants_add(wants, chunk);
		}
	}
	struct ck_fetch_options options = {.blocks = blocks, .cached_bases = true};
	if (!ck_fetch(data, resolver, wants, &options, error))
		return false;

	keep_in_cache(data, wants);
	for (size_t i = 0; i < wanted; i++)
		owners[i]->bytes = g_steal_pointer(&g_array_index(wants, struct ck_want, i).plain);
	ck_wants_check(wants, *problem ? NULL : problem);
	return true;
}

const struct ck_load *ck_loads_missing(const struct ck_load *loads, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!loads[i].bytes)
			return &loads[i];
	return NULL;
}

static bool report_loss(const struct ck_load *load, const GError *problem, GError **error)
{
	const char *remedy = "`ckptfs verify --repair` shows what is affected";

	if (problem)
		return ck_fail(error, EBADMSG, "%s; %s", problem->message, remedy);
	return ck_fail(error, EBADMSG, "chunk %.16s is missing from the repository; %s",
		       ck_id_hex(&load->id).text, remedy);
}

bool ck_load_from_store(const struct ck_data *data, ck_blocks *blocks, struct ck_load *loads,
			size_t count, GError **error)
{
	uint64_t indexed_version = 0;

	for (unsigned round = 0;; round++) {
		g_autoptr(GError) problem = NULL;

		if (!fetch_from(data, blocks, CK_LIVE_PACKS, loads, count, &problem, error) ||
		    (round && ck_loads_missing(loads, count) &&
		     !fetch_from(data, blocks, CK_RETIRED_PACKS_TOO, loads, count, &problem,
				 error)))
			return false;
		if (!ck_loads_missing(loads, count))
			return true;

		/* The index may have been behind the log, and the log may be behind the store. */
		if (round && !ck_log_recheck(data->log, error))
			return false;

		uint64_t version = ck_log_head(data->log).pack_version;
		if (round == ROUNDS_MAX || (round && version == indexed_version))
			return report_loss(ck_loads_missing(loads, count), problem, error);
		if (!ck_index_sync(data->index, CK_KIND_DATA, error))
			return false;
		indexed_version = version;
	}
}
