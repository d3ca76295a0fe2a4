#include "core/ops/stat_cache.h"

#include "core/util/scope.h"

#include <stdatomic.h>

/* A generation ends after this many notes, or after twice what one save uses if that is more. */
#define GENERATION_NOTES (UINT64_C(1) << 18)
#define BATCH_NOTES 512

struct ck_stat_cache {
	ck_kv *kv;
	uint64_t generation;
	_Atomic uint64_t used;
	pthread_mutex_t lock; /* guards the rest */
	ck_kv_batch *batch;
	uint64_t written; /* in this generation */
};

struct key {
	uint8_t bytes[1 + 2 * sizeof(uint64_t)];
};

/* The generation and its count of notes. Like a note, it starts with the generation. */
static const struct ck_span ledger_key = {(const uint8_t[]){CK_KV_STAT}, 1};

/* Big-endian, so that the files of a directory, whose inodes are near, share blocks. */
static struct key key_of(const struct ck_stamp *stamp)
{
	uint64_t words[] = {GUINT64_TO_BE(stamp->source[0]), GUINT64_TO_BE(stamp->source[1])};
	struct key key = {{CK_KV_STAT}};

	memcpy(key.bytes + 1, words, sizeof(words));
	return key;
}

ck_stat_cache *ck_stat_cache_open(ck_kv *kv)
{
	ck_stat_cache *cache = g_new0(ck_stat_cache, 1);
	g_autoptr(GBytes) ledger = ck_kv_get(kv, ledger_key);
	struct ck_wire in = {.rest = ck_span_of(ledger)};

	cache->kv = kv;
	cache->generation = ck_wire_get_number(&in, UINT64_MAX);
	cache->written = ck_wire_get_number(&in, UINT64_MAX);
	cache->batch = ck_kv_batch_new();
	pthread_mutex_init(&cache->lock, NULL);
	return cache;
}

static void flush(ck_stat_cache *cache)
{
	g_autoptr(GByteArray) ledger = g_byte_array_new();

	ck_wire_put_number(ledger, cache->generation);
	ck_wire_put_number(ledger, cache->written);
	ck_kv_batch_put(cache->batch, ledger_key, ck_span_of_array(ledger));
	ck_kv_write(cache->kv, cache->batch);
}

static void drop_if_unused(struct ck_span key, struct ck_span value, void *context)
{
	ck_stat_cache *cache = context;
	struct ck_wire in = {.rest = value};

	if (ck_wire_get_number(&in, UINT64_MAX) != cache->generation)
		ck_kv_batch_delete(cache->batch, key);
}

void ck_stat_cache_close(ck_stat_cache *cache)
{
	flush(cache);
	if (cache->written > MAX(GENERATION_NOTES, 2 * cache->used)) {
		ck_kv_scan(cache->kv, CK_KV_STAT, drop_if_unused, cache);
		cache->generation++;
		cache->written = 0;
		flush(cache);
	}
	ck_kv_batch_free(cache->batch);
	g_free(cache);
}

static void drop(struct ck_span key, struct ck_span value, void *batch)
{
	ck_kv_batch_delete(batch, key);
}

void ck_stat_cache_clear(ck_kv *kv)
{
	g_autoptr(ck_kv_batch) batch = ck_kv_batch_new();

	ck_kv_scan(kv, CK_KV_STAT, drop, batch);
	ck_kv_write(kv, batch);
}

static void write_note(ck_stat_cache *cache, const struct ck_stamp *stamp,
		       const struct ck_note *note, GBytes *proof)
{
	g_autoptr(GByteArray) out = g_byte_array_sized_new(128);
	struct key key = key_of(stamp);

	ck_wire_put_number(out, cache->generation);
	for (size_t i = 0; i < G_N_ELEMENTS(stamp->version); i++)
		ck_wire_put_signed(out, stamp->version[i]);
	ck_content_encode(out, &note->content);
	ck_wire_put_number(out, note->has_xattrs);
	ck_wire_put_string(out, ck_span_of(proof));

	CK_LOCK(&cache->lock);
	ck_kv_batch_put(cache->batch, (struct ck_span){key.bytes, sizeof(key)},
			ck_span_of_array(out));
	if (++cache->written % BATCH_NOTES == 0)
		flush(cache);
}

void ck_stat_cache_remember(ck_stat_cache *cache, const struct ck_stamp *stamp,
			    const struct ck_note *note)
{
	cache->used++;
	write_note(cache, stamp, note, NULL);
}

bool ck_stat_cache_recall(ck_stat_cache *cache, const struct ck_stamp *stamp, ck_claim *claim,
			  struct ck_note *note)
{
	struct key key = key_of(stamp);
	g_autoptr(GBytes) value = ck_kv_get(cache->kv, (struct ck_span){key.bytes, sizeof(key)});
	struct ck_wire in = {.rest = ck_span_of(value)};

	uint64_t generation = ck_wire_get_number(&in, UINT64_MAX);
	for (size_t i = 0; i < G_N_ELEMENTS(stamp->version); i++)
		ck_wire_require(&in, ck_wire_get_signed(&in) == stamp->version[i]);
	note->content = ck_content_decode(&in);
	note->has_xattrs = ck_wire_get_number(&in, 1);
	struct ck_span kept = ck_wire_get_string(&in, SIZE_MAX);
	if (!ck_wire_finish(&in, NULL))
		return false;

	g_autoptr(GBytes) proof = kept.size ? g_bytes_new(kept.bytes, kept.size) : NULL;
	if (!ck_claim_adopt(claim, &note->content, &proof))
		return false;

	struct ck_span fresh = ck_span_of(proof);
	if (generation != cache->generation || fresh.size != kept.size ||
	    (kept.size && memcmp(fresh.bytes, kept.bytes, kept.size) != 0))
		write_note(cache, stamp, note, proof);
	cache->used++;
	return true;
}
