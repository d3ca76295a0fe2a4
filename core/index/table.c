#include "core/index/table.h"

#define FIXED_SIZE offsetof(struct ck_chunk, bases)

struct similar {
	struct ck_id id;
	uint64_t home; /* tells which of two is the newer, whatever order their packs come in */
};

/* The greatest home that any similarity key has had. */
static const struct ck_span newest_key = {(const uint8_t[]){CK_KV_SIMILAR}, 1};

GArray *ck_table_copies(ck_kv *kv, const struct ck_id *id)
{
	g_autoptr(GBytes) row = ck_kv_get(kv, CK_KV_KEY(CK_KV_CHUNK, id));
	if (!row)
		return NULL;

	GArray *copies = g_array_sized_new(false, false, sizeof(struct ck_chunk), 1);
	for (struct ck_wire in = {.rest = ck_span_of(row)}; in.rest.size;) {
		struct ck_chunk copy = {0};

		ck_wire_get(&in, &copy, FIXED_SIZE);
		ck_wire_get(&in, copy.bases, MIN(copy.base_count, CK_BASES_MAX) * CK_ID_SIZE);
		g_array_append_val(copies, copy);
	}
	return copies;
}

static int compare_copies(const void *left, const void *right)
{
	const struct ck_chunk *a = left, *b = right;

	if (a->depth != b->depth)
		return a->depth - b->depth;
	return ck_pack_id_compare(&a->pack, &b->pack);
}

/* Rewrites a chunk's row so that its copies in `pack` are exactly `added`, which may be NULL. */
static size_t replace_copies(ck_kv *kv, ck_kv_batch *batch, const struct ck_id *id,
			     const struct ck_pack_id *pack, const GSList *added)
{
	g_autoptr(GArray) copies = ck_table_copies(kv, id);
	g_autoptr(GByteArray) row = g_byte_array_sized_new(sizeof(struct ck_chunk));

	if (!copies)
		copies = g_array_sized_new(false, false, sizeof(struct ck_chunk), 1);
	for (size_t i = copies->len; i-- > 0;)
		if (ck_pack_id_equal(&g_array_index(copies, struct ck_chunk, i).pack, pack))
			g_array_remove_index(copies, i);
	for (; added; added = added->next)
		g_array_append_vals(copies, added->data, 1);
	g_array_sort(copies, compare_copies);

	for (size_t i = 0; i < copies->len; i++) {
		const struct ck_chunk *copy = &g_array_index(copies, struct ck_chunk, i);

		ck_wire_put(row, copy, FIXED_SIZE + (size_t)copy->base_count * CK_ID_SIZE);
	}
	if (row->len)
		ck_kv_batch_put(batch, CK_KV_KEY(CK_KV_CHUNK, id), ck_span_of_array(row));
	else
		ck_kv_batch_delete(batch, CK_KV_KEY(CK_KV_CHUNK, id));
	return copies->len;
}

static uint64_t cut_name(enum ck_side side, uint32_t key)
{
	return (uint64_t)side << 32 | key;
}
#define SIMILAR_KEY(side, key) CK_KV_KEY(CK_KV_SIMILAR, &(uint64_t){cut_name(side, key)})

static bool get_similar(ck_kv *kv, enum ck_side side, uint32_t key, struct similar *similar)
{
	g_autoptr(GBytes) row = key ? ck_kv_get(kv, SIMILAR_KEY(side, key)) : NULL;
	struct ck_wire in = {.rest = ck_span_of(row)};

	ck_wire_get(&in, similar, sizeof(*similar));
	return !in.failed;
}

bool ck_table_similar(ck_kv *kv, enum ck_side side, uint32_t key, struct ck_id *id)
{
	struct similar similar;
	bool found = get_similar(kv, side, key, &similar);

	*id = similar.id;
	return found;
}

/* Packs mostly come in order, and a chunk that is newer than all needs no comparison. */
static void add_keys(ck_kv *kv, ck_kv_batch *batch, const struct ck_chunk *chunk, uint64_t newest)
{
	struct similar ours = {chunk->id, chunk->place.home}, theirs;

	for (enum ck_side i = 0; i < CK_SIDES; i++)
		if (chunk->similar[i] &&
		    (ours.home >= newest || !get_similar(kv, i, chunk->similar[i], &theirs) ||
		     theirs.home <= ours.home))
			ck_kv_batch_put(batch, SIMILAR_KEY(i, chunk->similar[i]),
					(struct ck_span){(const uint8_t *)&ours, sizeof(ours)});
}

static void add_all_keys(ck_kv *kv, ck_kv_batch *batch, const GArray *chunks)
{
	g_autoptr(GBytes) row = ck_kv_get(kv, newest_key);
	uint64_t before = 0;

	ck_wire_get(&(struct ck_wire){.rest = ck_span_of(row)}, &before, sizeof(before));
	uint64_t newest = before;
	for (size_t i = 0; i < chunks->len; i++) {
		const struct ck_chunk *chunk = &g_array_index(chunks, struct ck_chunk, i);

		add_keys(kv, batch, chunk, before);
		newest = MAX(newest, chunk->place.home);
	}
	ck_kv_batch_put(batch, newest_key,
			(struct ck_span){(const uint8_t *)&newest, sizeof(newest)});
}

static void remove_keys(ck_kv *kv, ck_kv_batch *batch, const struct ck_chunk *chunk)
{
	struct similar similar;

	for (enum ck_side i = 0; i < CK_SIDES; i++)
		if (get_similar(kv, i, chunk->similar[i], &similar) &&
		    ck_id_equal(&similar.id, &chunk->id))
			ck_kv_batch_delete(batch, SIMILAR_KEY(i, chunk->similar[i]));
}

void ck_table_add_pack(ck_kv *kv, const struct ck_pack *pack, const GArray *chunks)
{
	g_autoptr(ck_kv_batch) batch = ck_kv_batch_new();
	/* Racing streams can put a chunk into one pack twice, as deltas of different bases. */
	g_autoptr(GHashTable) by_id = g_hash_table_new(ck_id_hash, ck_id_equal);
	g_autofree GSList *links = g_new(GSList, chunks->len);

	for (size_t i = 0; i < chunks->len; i++) {
		struct ck_chunk *chunk = &g_array_index(chunks, struct ck_chunk, i);

		links[i] = (GSList){chunk, g_hash_table_lookup(by_id, &chunk->id)};
		g_hash_table_insert(by_id, &chunk->id, &links[i]);
	}
	add_all_keys(kv, batch, chunks);
	for (size_t i = 0; i < chunks->len; i++) {
		const struct ck_id *id = &g_array_index(chunks, struct ck_chunk, i).id;

		if (g_hash_table_lookup(by_id, id) == &links[i])
			replace_copies(kv, batch, id, &pack->id, &links[i]);
	}

	g_autoptr(GBytes) encoded = ck_chunks_encode(chunks);
	g_autoptr(GByteArray) row = g_byte_array_new();
	ck_pack_encode(row, pack);
	ck_wire_put(row, ck_span_of(encoded).bytes, g_bytes_get_size(encoded));
	ck_kv_batch_put(batch, CK_KV_KEY(CK_KV_TRAILER, &pack->id), ck_span_of_array(row));
	ck_kv_batch_put(batch, CK_KV_KEY(CK_KV_PACK, &pack->id), (struct ck_span){0});
	ck_kv_write(kv, batch);
}

GArray *ck_table_pack_chunks(ck_kv *kv, const struct ck_pack_id *id)
{
	g_autoptr(GBytes) row = ck_kv_get(kv, CK_KV_KEY(CK_KV_TRAILER, id));
	struct ck_wire in = {.rest = ck_span_of(row)};
	struct ck_pack pack = ck_pack_decode(&in);

	return in.failed ? NULL : ck_chunks_decode(in.rest, &pack, NULL);
}

void ck_table_remove_pack(ck_kv *kv, const struct ck_pack_id *id)
{
	g_autoptr(GArray) chunks = ck_table_pack_chunks(kv, id);
	g_autoptr(ck_kv_batch) batch = ck_kv_batch_new();

	for (size_t i = 0; chunks && i < chunks->len; i++) {
		const struct ck_chunk *chunk = &g_array_index(chunks, struct ck_chunk, i);

		if (!replace_copies(kv, batch, &chunk->id, id, NULL))
			remove_keys(kv, batch, chunk);
	}
	ck_kv_batch_delete(batch, CK_KV_KEY(CK_KV_TRAILER, id));
	ck_kv_batch_delete(batch, CK_KV_KEY(CK_KV_PACK, id));
	ck_kv_write(kv, batch);
}

static void collect_pack(struct ck_span key, struct ck_span value, void *ids)
{
	g_array_append_vals(ids, key.bytes + 1, 1);
}

GArray *ck_table_list_packs(ck_kv *kv)
{
	GArray *ids = ck_pack_ids_new();

	ck_kv_scan(kv, CK_KV_PACK, collect_pack, ids);
	return ids;
}
