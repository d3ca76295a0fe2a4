#include "core/data/fetch.h"

#include "core/data/ranges.h"
#include "core/format/checksum.h"

/* One stored chunk that must be decoded, for itself or as a base. */
struct step {
	struct ck_stored stored;
	struct step *bases[CK_BASES_MAX];
	unsigned users; /* that have yet to use `plain` */
	GBytes *plain;
	GBytes *payload;
};

struct wave {
	const struct ck_data *data;
	const struct ck_fetch_options *options;
	ck_resolver *resolver;
	GPtrArray *steps; /* in order of discovery, so level by level */
	GHashTable *by_place;
	struct ck_pack_id cipher_pack;
	struct ck_cipher cipher;
};

static void clear_want(void *pointer)
{
	struct ck_want *want = pointer;

	g_bytes_unref(want->plain);
	g_bytes_unref(want->payload);
	g_clear_error(&want->error);
}

GArray *ck_wants_new(void)
{
	GArray *wants = g_array_new(false, false, sizeof(struct ck_want));

	g_array_set_clear_func(wants, clear_want);
	return wants;
}

void ck_wants_add(GArray *wants, const struct ck_chunk *chunk)
{
	g_array_append_vals(wants, &(struct ck_want){.chunk = *chunk}, 1);
}

bool ck_wants_check(const GArray *wants, GError **error)
{
	for (size_t i = 0; i < wants->len; i++)
		if (g_array_index(wants, struct ck_want, i).error)
			return ck_fail_with(error, g_array_index(wants, struct ck_want, i).error);
	return true;
}

static void free_step(void *pointer)
{
	struct step *step = pointer;

	g_bytes_unref(step->stored.bytes);
	g_clear_error(&step->stored.error);
	g_bytes_unref(step->plain);
	g_bytes_unref(step->payload);
	g_free(step);
}

static gboolean same_place(const void *left, const void *right)
{
	const struct ck_chunk *a = left, *b = right;

	return a->offset == b->offset && ck_pack_id_equal(&a->pack, &b->pack);
}

static struct step *use(struct wave *wave, const struct ck_chunk *chunk)
{
	struct step *step = g_hash_table_lookup(wave->by_place, chunk);

	if (!step) {
		step = g_new0(struct step, 1);
		step->stored.chunk = chunk;
		g_ptr_array_add(wave->steps, step);
		g_hash_table_insert(wave->by_place, (void *)chunk, step);
	}
	step->users++;
	return step;
}

static void add_bases(struct wave *wave, struct step *step, size_t most_steps)
{
	const struct ck_chunk *chunk = step->stored.chunk;

	for (size_t i = 0; i < chunk->base_count && !step->stored.error; i++) {
		const struct ck_chunk *base = ck_resolver_find(wave->resolver, &chunk->bases[i]);

		if (!base || base->depth >= chunk->depth)
			g_set_error(&step->stored.error, CK_ERROR, ENOENT,
				    "the base of delta %.16s is missing",
				    ck_id_hex(&chunk->id).text);
		else if (wave->steps->len > most_steps)
			g_set_error(&step->stored.error, CK_ERROR, EBADMSG,
				    "a delta rests on more than %d chunks", CK_CHAIN_STEPS_MAX);
		else
			step->bases[i] = use(wave, base);
	}
}

static void look_in_cache(struct wave *wave, struct step **steps, size_t count)
{
	g_autofree struct ck_cache_item *items = g_new0(struct ck_cache_item, count);

	for (size_t i = 0; i < count; i++) {
		items[i].place = steps[i]->stored.chunk->place;
		items[i].bytes = g_malloc(items[i].place.size);
	}
	ck_cache_read(wave->data->cache, items, count);
	for (size_t i = 0; i < count; i++) {
		if (items[i].found)
			steps[i]->plain = g_bytes_new_take(items[i].bytes, items[i].place.size);
		else
			g_free(items[i].bytes);
	}
}

/* Follows every chain down to its root or to the cache. Returns what must come from the store. */
static GPtrArray *plan(struct wave *wave)
{
	GPtrArray *needed = g_ptr_array_new();
	size_t most_steps = (size_t)wave->steps->len * CK_CHAIN_STEPS_MAX;

	for (size_t next = 0; next < wave->steps->len;) {
		size_t level_end = wave->steps->len;

		if (next && wave->options->cached_bases)
			look_in_cache(wave, (struct step **)wave->steps->pdata + next,
				      level_end - next);
		for (; next < level_end; next++) {
			struct step *step = wave->steps->pdata[next];

			if (step->plain)
				continue;
			add_bases(wave, step, most_steps);
			if (!step->stored.error)
				g_ptr_array_add(needed, &step->stored);
		}
	}
	return needed;
}

static GBytes *decrypt(struct wave *wave, const struct ck_stored *stored)
{
	const struct ck_chunk *chunk = stored->chunk;

	if (!ck_keys_encrypt(wave->data->identity.keys))
		return g_bytes_ref(stored->bytes);
	if (!ck_pack_id_equal(&wave->cipher_pack, &chunk->pack) || !wave->cipher.enabled) {
		wave->cipher_pack = chunk->pack;
		wave->cipher = ck_pack_cipher(&wave->data->identity, &chunk->pack);
	}

	g_autofree uint8_t *scratch = g_malloc(chunk->stored_size);
	struct ck_span payload;
	if (!ck_cipher_open(&wave->cipher, chunk->offset, ck_span_of(stored->bytes), scratch,
			    &payload))
		return NULL;
	return g_bytes_new_take(g_steal_pointer(&scratch), payload.size);
}

struct ck_span ck_join_bases(GBytes *const *bases, size_t count, uint8_t **joined)
{
	if (count < 2)
		return ck_span_of(count ? bases[0] : NULL);

	size_t size = 0;
	for (size_t i = 0; i < count; i++)
		size += g_bytes_get_size(bases[i]);

	uint8_t *end = *joined = g_malloc(size);
	for (size_t i = 0; i < count; i++)
		end = mempcpy(end, g_bytes_get_data(bases[i], NULL), g_bytes_get_size(bases[i]));
	return (struct ck_span){*joined, size};
}

static GBytes *decompress(const struct step *step, GBytes *payload)
{
	const struct ck_chunk *chunk = step->stored.chunk;
	if (chunk->codec == CK_CODEC_RAW)
		return g_bytes_ref(payload);

	GBytes *bases[CK_BASES_MAX];
	for (size_t i = 0; i < chunk->base_count; i++)
		bases[i] = step->bases[i]->plain;

	g_autofree uint8_t *joined = NULL;
	g_autofree uint8_t *plain = g_malloc(chunk->place.size);
	if (!ck_codec_decode(chunk->codec, ck_span_of(payload),
			     ck_join_bases(bases, chunk->base_count, &joined), plain,
			     chunk->place.size))
		return NULL;
	return g_bytes_new_take(g_steal_pointer(&plain), chunk->place.size);
}

static bool is_intact(const struct ck_place *place, GBytes *plain)
{
	struct ck_span bytes = ck_span_of(plain);

	return bytes.size == place->size && ck_checksum(bytes.bytes, bytes.size) == place->checksum;
}

static void decode_step(struct wave *wave, struct step *step)
{
	const struct ck_chunk *chunk = step->stored.chunk;
	g_autoptr(GBytes) payload = decrypt(wave, &step->stored);
	g_autoptr(GBytes) plain = payload ? decompress(step, payload) : NULL;

	if (is_intact(&chunk->place, plain)) {
		step->plain = g_steal_pointer(&plain);
		step->payload = wave->options->keep_payloads ? g_steal_pointer(&payload) : NULL;
		return;
	}
	g_set_error(&step->stored.error, CK_ERROR, EBADMSG, "%s is damaged at byte %u",
		    ck_pack_name(&chunk->pack).text, chunk->offset);
	if (wave->options->blocks) {
		ck_blocks_forget(wave->options->blocks, &chunk->pack, chunk->offset);
		ck_blocks_forget(wave->options->blocks, &chunk->pack,
				 chunk->offset + chunk->stored_size - 1);
	}
}

/* Depth first, dropping each base after its last use: a chain then stays in the CPU's cache. */
static void decode(struct wave *wave, struct step *step)
{
	if (step->plain || step->stored.error)
		return;

	size_t base_count = step->stored.chunk->base_count;
	for (size_t i = 0; i < base_count && !step->stored.error; i++) {
		decode(wave, step->bases[i]);
		if (step->bases[i]->stored.error)
			step->stored.error = g_error_copy(step->bases[i]->stored.error);
	}
	if (!step->stored.error)
		decode_step(wave, step);
	for (size_t i = 0; i < base_count; i++)
		if (--step->bases[i]->users == 0)
			g_clear_pointer(&step->bases[i]->plain, g_bytes_unref);
	g_clear_pointer(&step->stored.bytes, g_bytes_unref);
}

static void deliver(struct ck_want *want, const struct step *step)
{
	g_clear_error(&want->error);
	if (step->stored.error)
		want->error = g_error_copy(step->stored.error);
	else
		want->plain = g_bytes_ref(step->plain);
	if (step->payload)
		want->payload = g_bytes_ref(step->payload);
}

static bool run_wave(struct wave wave, GPtrArray *wants, bool again, GError **error)
{
	g_autoptr(GPtrArray) steps = wave.steps = g_ptr_array_new_with_free_func(free_step);
	g_autoptr(GHashTable) by_place = wave.by_place = g_hash_table_new(ck_id_hash, same_place);

	for (size_t i = 0; i < wants->len; i++)
		use(&wave, &((struct ck_want *)wants->pdata[i])->chunk);

	g_autoptr(GPtrArray) needed = plan(&wave);
	if (!ck_ranges_read(wave.data, again ? NULL : wave.options->blocks, needed, again, error))
		return false;

	for (size_t i = 0; i < wants->len; i++) {
		struct ck_want *want = wants->pdata[i];
		struct step *step = g_hash_table_lookup(by_place, &want->chunk);

		decode(&wave, step);
		deliver(want, step);
	}
	return true;
}

bool ck_fetch(const struct ck_data *data, ck_resolver *resolver, GArray *wants,
	      const struct ck_fetch_options *options, GError **error)
{
	struct wave wave = {.data = data, .options = options, .resolver = resolver};

	for (unsigned attempt = 0; attempt < CK_READ_ATTEMPTS; attempt++) {
		g_autoptr(GPtrArray) open = g_ptr_array_new();

		for (size_t i = 0; i < wants->len; i++) {
			struct ck_want *want = &g_array_index(wants, struct ck_want, i);

			if (!want->plain && !ck_error_is(want->error, ENOENT))
				g_ptr_array_add(open, want);
		}
		if (!open->len)
			break;
		if (!run_wave(wave, open, attempt > 0, error))
			return false;
	}
	return true;
}
