#include "core/data/encode.h"

#include "core/data/delta.h"
#include "core/data/fetch.h"
#include "core/data/load.h"
#include "core/data/private.h"
#include "core/format/checksum.h"

/* Trying pays if one chunk in this many becomes a delta. */
#define PAYOFF 8

struct ck_encoding {
	ck_claim *claim;
	enum ck_kind kind;
	uint64_t epoch;
	const struct ck_span *plain;
	size_t count;
	uint32_t cut_before;
	struct ck_need *needs; /* one for each chunk, then one for each base in use */
	size_t need_count;

	/* The chunks that are new. */
	struct ck_outgoing *fresh;
	size_t *fresh_numbers;
	size_t fresh_count;
	uint8_t *scratch;
};

/* The bases of the new chunks, each loaded once. */
typedef struct {
	struct ck_bases *chosen;
	GArray *loads;
	GHashTable *by_id;
	bool fetched;
} ck_base_set;

static void clear_base_set(ck_base_set *set)
{
	if (!set->loads)
		return;
	g_free(set->chosen);
	ck_loads_clear((struct ck_load *)set->loads->data, set->loads->len);
	g_array_unref(set->loads);
	g_hash_table_unref(set->by_id);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ck_base_set, clear_base_set)

void ck_encoding_free(ck_encoding *encoding)
{
	if (!encoding)
		return;
	g_free(encoding->needs);
	g_free(encoding->fresh);
	g_free(encoding->fresh_numbers);
	g_free(encoding->scratch);
	g_free(encoding);
}

const struct ck_id *ck_encoding_id(const ck_encoding *encoding, size_t chunk)
{
	return &encoding->needs[chunk].id;
}

static struct ck_need need_for(const ck_encoding *encoding, const struct ck_chunk *chunk,
			       uint8_t depth)
{
	return (struct ck_need){chunk->id,	 chunk->place,	 chunk->pack,
				encoding->epoch, encoding->kind, depth};
}

static void identify(ck_encoding *encoding, ck_resolver *resolver, size_t number)
{
	ck_writer *writer = encoding->claim->writer;
	struct ck_span plain = encoding->plain[number];
	struct ck_chunk chunk = {
		.id = ck_keys_identify(writer->data->identity.keys, plain.bytes, plain.size)};
	/* In this order, since a chunk moves from the outbox to the log. */
	const struct ck_chunk *known = ck_outbox_find(writer->outbox, &chunk.id, &chunk)
					       ? &chunk
					       : ck_resolver_find(resolver, &chunk.id);

	encoding->needs[number] = need_for(encoding, known ? known : &chunk, CK_CHAIN_MAX);
	if (known)
		return;
	chunk.place.size = plain.size;
	chunk.place.checksum = ck_checksum(plain.bytes, plain.size);
	if (encoding->kind == CK_KIND_DATA) {
		uint32_t cut =
			number ? ck_cut_after(encoding->plain[number - 1]) : encoding->cut_before;

		chunk.similar[CK_HEAD] = cut ? cut : ck_cut_at_start(plain);
		chunk.similar[CK_TAIL] = ck_cut_after(plain);
	}
	encoding->fresh[encoding->fresh_count] = (struct ck_outgoing){.chunk = chunk};
	encoding->fresh_numbers[encoding->fresh_count++] = number;
}

static void choose_bases(ck_encoding *encoding, ck_resolver *resolver, ck_base_set *set)
{
	size_t count = encoding->fresh_count;
	g_autofree const struct ck_chunk **run = g_new0(const struct ck_chunk *, count);

	*set = (ck_base_set){
		.chosen = g_new(struct ck_bases, count),
		.loads = g_array_sized_new(false, false, sizeof(struct ck_load),
					   count * CK_BASES_MAX),
		.by_id = g_hash_table_new(ck_id_hash, ck_id_equal),
	};
	for (size_t i = 0; i < encoding->fresh_count; i++)
		run[i] = &encoding->fresh[i].chunk;
	ck_delta_choose(encoding->claim->writer->data->index, resolver, run, count, set->chosen);
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < set->chosen[i].count; j++) {
			struct ck_load load = {.id = set->chosen[i].chunks[j].id};

			if (g_hash_table_contains(set->by_id, &load))
				continue;
			g_array_append_val(set->loads, load);
			g_hash_table_add(set->by_id, &g_array_index(set->loads, struct ck_load,
								    set->loads->len - 1));
		}
	}
}

/* A base that cannot be had, for whatever reason, only means that no delta is made. */
static void load_bases(ck_writer *writer, ck_base_set *set)
{
	struct ck_load *loads = (struct ck_load *)set->loads->data;

	ck_load_from_cache(writer->data, loads, set->loads->len);
	set->fetched = ck_loads_missing(loads, set->loads->len) &&
		       ck_backoff_allows(&writer->base_fetches);
	if (set->fetched)
		ck_load_from_store(writer->data, ck_reader_blocks(writer->reader), loads,
				   set->loads->len, NULL);
}

/* Drops from `bases` those that were not loaded. */
static struct ck_span make_prefix(const ck_base_set *set, struct ck_bases *bases, uint8_t **joined)
{
	GBytes *bytes[CK_BASES_MAX];
	size_t count = 0;

	for (size_t i = 0; i < bases->count; i++) {
		const struct ck_load *load = g_hash_table_lookup(set->by_id, &bases->chunks[i].id);

		bytes[count] = load->bytes;
		bases->chunks[count] = bases->chunks[i];
		count += load->bytes != NULL;
	}
	bases->count = count;
	return ck_join_bases(bytes, count, joined);
}

static void compress(ck_encoding *encoding, const ck_base_set *set, struct ck_backoff *deltas)
{
	size_t room = 0, used = 0, tried = 0, made = 0;

	for (size_t i = 0; i < encoding->fresh_count; i++)
		room += encoding->fresh[i].chunk.place.size;
	encoding->scratch = g_malloc(room);

	for (size_t i = 0; i < encoding->fresh_count; i++) {
		struct ck_outgoing *item = &encoding->fresh[i];
		struct ck_span plain = encoding->plain[encoding->fresh_numbers[i]];
		struct ck_bases *bases = set->chosen ? &set->chosen[i] : NULL;
		g_autofree uint8_t *joined = NULL;
		struct ck_span prefix =
			bases ? make_prefix(set, bases, &joined) : (struct ck_span){0};
		enum ck_codec codec;

		item->payload = ck_codec_encode(plain, prefix, encoding->scratch + used, &codec);
		item->chunk.codec = codec;
		if (codec != CK_CODEC_RAW)
			used = item->payload.bytes + item->payload.size - encoding->scratch;
		tried += prefix.size > 0;
		if (!bases || codec != CK_CODEC_DELTA)
			continue;
		made++;
		ck_delta_adopt(&item->chunk, bases);
		for (size_t j = 0; j < bases->count; j++)
			encoding->needs[encoding->need_count++] =
				need_for(encoding, &bases->chunks[j], item->chunk.depth - 1);
	}
	if (tried)
		ck_backoff_report(deltas, made * PAYOFF >= tried);
	if (set->fetched)
		ck_backoff_report(&encoding->claim->writer->base_fetches,
				  made && made * PAYOFF >= tried);
}

ck_encoding *ck_encode(ck_claim *claim, const struct ck_run *run, GError **error)
{
	ck_writer *writer = claim->writer;
	const struct ck_data *data = writer->data;
	uint64_t epoch = ck_writer_epoch(writer);
	size_t count = run->count;
	struct ck_backoff *deltas = run->deltas;

	if (!ck_index_sync(data->index, CK_KIND_DATA, error))
		return NULL;

	ck_encoding *encoding = g_new(ck_encoding, 1);
	*encoding = (ck_encoding){
		.claim = claim,
		.kind = run->kind,
		.epoch = epoch,
		.plain = run->chunks,
		.cut_before = run->cut_before,
		.count = count,
		.needs = g_new(struct ck_need, count * (1 + CK_BASES_MAX)),
		.need_count = count,
		.fresh = g_new(struct ck_outgoing, count),
		.fresh_numbers = g_new(size_t, count),
	};

	g_autoptr(ck_resolver) resolver = ck_resolver_new(data->index, data->log, CK_LIVE_PACKS);
	for (size_t i = 0; i < count; i++)
		identify(encoding, resolver, i);

	g_auto(ck_base_set) bases = {0};
	if (encoding->fresh_count && deltas && writer->options.deltas &&
	    ck_backoff_allows(deltas)) {
		choose_bases(encoding, resolver, &bases);
		load_bases(writer, &bases);
	}
	compress(encoding, &bases, deltas);
	return encoding;
}

bool ck_encoding_send(ck_encoding *encoding, GError **error)
{
	ck_claim *claim = encoding->claim;
	ck_writer *writer = claim->writer;

	ck_writer_place(writer, encoding->kind, encoding->fresh, encoding->fresh_count);
	ck_outbox_put(writer->outbox, encoding->kind, encoding->fresh, encoding->fresh_count);
	for (size_t i = 0; i < encoding->fresh_count; i++) {
		const struct ck_outgoing *item = &encoding->fresh[i];

		encoding->needs[encoding->fresh_numbers[i]] =
			need_for(encoding, &item->chunk, CK_CHAIN_MAX);
		claim->uploaded += item->duplicate ? 0 : item->chunk.stored_size;
	}

	CK_LOCK(&claim->lock);
	return ck_outbox_check(writer->outbox, &claim->upload_failures, error);
}

/* Duplicates go in too: this host has just saved them, so it should be able to recover alone. */
static void fill_cache(const ck_encoding *encoding)
{
	ck_cache *cache = encoding->claim->writer->data->cache;
	g_autofree struct ck_cache_item *items = g_new(struct ck_cache_item, encoding->count);
	size_t old_count = encoding->count - encoding->fresh_count;

	for (size_t i = 0, old = 0, fresh = 0; i < encoding->count; i++) {
		bool is_fresh =
			fresh < encoding->fresh_count && encoding->fresh_numbers[fresh] == i;

		items[is_fresh ? old_count + fresh++ : old++] = (struct ck_cache_item){
			encoding->needs[i].place, (uint8_t *)encoding->plain[i].bytes, false};
	}
	ck_cache_probe(cache, items, old_count);
	ck_cache_write(cache, items, encoding->count);
}

void ck_encoding_keep(ck_encoding *encoding)
{
	ck_claim *claim = encoding->claim;

	fill_cache(encoding);
	ck_claim_add_needs(claim, encoding->needs, encoding->need_count);
	for (size_t i = 0; i < encoding->count && encoding->kind == CK_KIND_DATA; i++)
		claim->processed += encoding->plain[i].size;
	claim->writer->unheld_needs += encoding->need_count;
	ck_writer_publish_if_due(claim->writer);
}

bool ck_encode_node(ck_claim *claim, GBytes *node, struct ck_id *id, GError **error)
{
	struct ck_span plain = ck_span_of(node);
	g_autoptr(ck_encoding) encoding = ck_encode(
		claim, &(struct ck_run){.kind = CK_KIND_TREE, .chunks = &plain, .count = 1}, error);

	if (!encoding || !ck_encoding_send(encoding, error))
		return false;
	ck_encoding_keep(encoding);
	*id = *ck_encoding_id(encoding, 0);
	return true;
}
