#include "core/ops/upkeep/marks.h"

#include "core/util/lru.h"

#include <stdatomic.h>

#define GROWTH 256

struct ck_marks {
	ck_kv *kv;
	uint32_t serial; /* keeps the surveys of one process apart */
	ck_lru *sheets;
	GHashTable *spilled; /* pack ids */
	bool closing;
};

struct sheet_key {
	uint32_t serial;
	struct ck_pack_id pack;
};

/* The flags of one pack's chunks, by number. */
struct sheet {
	ck_marks *marks;
	struct sheet_key key;
	size_t size;
	bool outgrown;
	uint8_t flags[];
};

static void spill(void *pointer)
{
	g_autofree struct sheet *sheet = pointer;
	ck_marks *marks = sheet->marks;
	if (marks->closing || sheet->outgrown)
		return;

	g_autoptr(ck_kv_batch) batch = ck_kv_batch_new();
	ck_kv_batch_put(batch, CK_KV_KEY(CK_KV_MARK, &sheet->key),
			(struct ck_span){sheet->flags, sheet->size});
	ck_kv_write(marks->kv, batch);
	g_hash_table_add(marks->spilled, g_memdup2(&sheet->key.pack, sizeof(sheet->key.pack)));
}

ck_marks *ck_marks_new(ck_kv *kv, size_t memory)
{
	static atomic_uint serial;
	ck_marks *marks = g_new(ck_marks, 1);

	*marks = (ck_marks){
		.kv = kv,
		.serial = serial++,
		.sheets = ck_lru_new(sizeof(struct ck_pack_id), memory, spill),
		.spilled = g_hash_table_new_full(ck_id_hash, ck_pack_id_equal, g_free, NULL),
	};
	return marks;
}

void ck_marks_free(ck_marks *marks)
{
	if (!marks)
		return;

	g_autoptr(ck_kv_batch) batch = ck_kv_batch_new();
	GHashTableIter each;
	g_hash_table_iter_init(&each, marks->spilled);
	for (struct ck_pack_id *pack; g_hash_table_iter_next(&each, (void **)&pack, NULL);) {
		struct sheet_key key = {marks->serial, *pack};

		ck_kv_batch_delete(batch, CK_KV_KEY(CK_KV_MARK, &key));
	}
	ck_kv_write(marks->kv, batch);
	marks->closing = true;
	ck_lru_free(marks->sheets);
	g_hash_table_unref(marks->spilled);
	g_free(marks);
}

static uint8_t *flags_of(ck_marks *marks, const struct ck_chunk *chunk)
{
	struct sheet *old = ck_lru_get(marks->sheets, &chunk->pack);
	if (old && chunk->number < old->size)
		return &old->flags[chunk->number];

	struct sheet_key key = {marks->serial, chunk->pack};
	g_autoptr(GBytes) spilled = !old && g_hash_table_contains(marks->spilled, &chunk->pack)
					    ? ck_kv_get(marks->kv, CK_KV_KEY(CK_KV_MARK, &key))
					    : NULL;
	struct ck_span known = old ? (struct ck_span){old->flags, old->size} : ck_span_of(spilled);
	size_t size = MAX(known.size, (size_t)chunk->number + GROWTH);
	struct sheet *sheet = g_malloc0(sizeof(*sheet) + size);

	sheet->marks = marks;
	sheet->key = key;
	sheet->size = size;
	if (known.size)
		memcpy(sheet->flags, known.bytes, known.size);
	if (old)
		old->outgrown = true;
	ck_lru_put(marks->sheets, &chunk->pack, sheet, sizeof(*sheet) + size);
	return &sheet->flags[chunk->number];
}

uint8_t ck_marks_get(ck_marks *marks, const struct ck_chunk *chunk)
{
	return *flags_of(marks, chunk);
}

uint8_t ck_marks_add(ck_marks *marks, const struct ck_chunk *chunk, uint8_t flags)
{
	uint8_t *known = flags_of(marks, chunk), before = *known;

	*known |= flags;
	return before;
}
