#include "core/format/pack.h"

#include "core/format/chunker.h"
#include "core/util/random.h"

#define RANDOM_SIZE 8
#define BIRTH_SIZE 5
#define TAG_OFFSET (RANDOM_SIZE + BIRTH_SIZE)
#define TAG_SIZE (sizeof(struct ck_pack_id) - TAG_OFFSET)
#define TRAILER_MAX (CK_PACK_CHUNKS_MAX * sizeof(struct ck_chunk))

/* A chunk's flags. */
enum {
	CODEC = 3,
	MORE_BASES = 1 << 2, /* two bits: how many beyond the first */
	HAS_HEAD = 1 << 4,   /* else its key is that of the tail of the chunk before */
	HAS_TAIL = 1 << 5,   /* else its key is 0 */
	HAS_HOME = 1 << 6,   /* else it follows the chunk before */
	ANCHOR = 1 << 7,
	ALL_FLAGS = (1 << 8) - 1,
};

struct ck_pack_id ck_pack_id_new(const struct ck_identity *identity, uint64_t birth)
{
	struct ck_pack_id id;

	ck_random_fill(id.bytes, RANDOM_SIZE);
	memcpy(id.bytes + RANDOM_SIZE, &(uint64_t){GUINT64_TO_LE(birth)}, BIRTH_SIZE);
	memcpy(id.bytes + TAG_OFFSET, identity->repo, TAG_SIZE);
	return id;
}

uint64_t ck_pack_id_birth(const struct ck_pack_id *id)
{
	uint64_t birth = 0;

	memcpy(&birth, id->bytes + RANDOM_SIZE, BIRTH_SIZE);
	return GUINT64_FROM_LE(birth);
}

int ck_pack_id_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct ck_pack_id));
}

gboolean ck_pack_id_equal(const void *a, const void *b)
{
	return ck_pack_id_compare(a, b) == 0;
}

GArray *ck_pack_ids_new(void)
{
	return g_array_new(false, false, sizeof(struct ck_pack_id));
}

void ck_pack_ids_tidy(GArray *ids)
{
	struct ck_pack_id *all = (struct ck_pack_id *)ids->data;
	size_t kept = 0;

	g_array_sort(ids, ck_pack_id_compare);
	for (size_t i = 0; i < ids->len; i++)
		if (!kept || !ck_pack_id_equal(&all[kept - 1], &all[i]))
			all[kept++] = all[i];
	g_array_set_size(ids, kept);
}

bool ck_pack_ids_contain(GArray *ids, const struct ck_pack_id *id)
{
	return g_array_binary_search(ids, id, ck_pack_id_compare, NULL);
}

void ck_pack_ids_add(GArray *ids, const struct ck_pack_id *id)
{
	if (ck_pack_ids_contain(ids, id))
		return;

	size_t place = ids->len;
	while (place &&
	       ck_pack_id_compare(&g_array_index(ids, struct ck_pack_id, place - 1), id) > 0)
		place--;
	g_array_insert_vals(ids, place, id, 1);
}

struct ck_pack_name ck_pack_name(const struct ck_pack_id *id)
{
	struct ck_id_text hex = ck_hex(id, sizeof(*id));
	struct ck_pack_name name;

	g_snprintf(name.text, sizeof(name.text), CK_PACKS "/%.2s/%.32s", hex.text, hex.text);
	return name;
}

bool ck_pack_name_parse(const struct ck_identity *identity, const char *name, struct ck_pack_id *id)
{
	const char *hex = strrchr(name, '/');

	if (!hex || strlen(++hex) != 2 * sizeof(*id))
		return false;
	for (size_t i = 0; i < sizeof(*id); i++)
		id->bytes[i] = g_ascii_xdigit_value(hex[2 * i]) * 16 +
			       g_ascii_xdigit_value(hex[2 * i + 1]);
	return g_str_equal(name, ck_pack_name(id).text) &&
	       memcmp(id->bytes + TAG_OFFSET, identity->repo, TAG_SIZE) == 0;
}

struct ck_cipher ck_pack_cipher(const struct ck_identity *identity, const struct ck_pack_id *id)
{
	return ck_keys_cipher(identity->keys, id, sizeof(*id));
}

void ck_pack_encode(GByteArray *out, const struct ck_pack *pack)
{
	ck_wire_put(out, &pack->id, sizeof(pack->id));
	ck_wire_put_number(out, pack->kind);
	ck_wire_put_number(out, pack->size);
	ck_wire_put_number(out, pack->trailer_offset);
	ck_wire_put_number(out, pack->commit);
	ck_wire_put_number(out, pack->commit_offset);
	ck_wire_put_number(out, pack->retired_at);
}

struct ck_pack ck_pack_decode(struct ck_wire *in)
{
	struct ck_pack pack;

	ck_wire_get(in, &pack.id, sizeof(pack.id));
	pack.kind = ck_wire_get_number(in, CK_KINDS - 1);
	pack.size = ck_wire_get_number(in, CK_PACK_MAX);
	pack.trailer_offset = ck_wire_get_number(in, CK_PACK_MAX);
	pack.commit = ck_wire_get_number(in, UINT64_MAX);
	pack.commit_offset = ck_wire_get_number(in, INT32_MAX);
	pack.retired_at = ck_wire_get_time(in);
	ck_wire_require(in, pack.trailer_offset < pack.size);
	return pack;
}

static void put_chunk(GByteArray *out, const struct ck_chunk *chunk, const struct ck_chunk *before)
{
	const struct ck_place *place = &chunk->place;
	bool has_home = place->home != before->place.home ||
			place->offset != before->place.offset + before->place.size;
	bool has_head = chunk->similar[CK_HEAD] != before->similar[CK_TAIL];
	bool has_tail = chunk->similar[CK_TAIL];

	ck_wire_put_number(out, chunk->codec | (MAX(chunk->base_count, 1) - 1) * MORE_BASES |
					(chunk->anchor ? ANCHOR : 0) | (has_head ? HAS_HEAD : 0) |
					(has_tail ? HAS_TAIL : 0) | (has_home ? HAS_HOME : 0));
	ck_wire_put(out, &chunk->id, sizeof(chunk->id));
	ck_wire_put_number(out, chunk->stored_size);
	ck_wire_put_number(out, place->size);
	ck_wire_put_u64(out, place->checksum);
	if (has_home) {
		ck_wire_put_u64(out, place->home);
		ck_wire_put_number(out, place->offset);
	}
	if (has_head)
		ck_wire_put_u32(out, chunk->similar[CK_HEAD]);
	if (has_tail)
		ck_wire_put_u32(out, chunk->similar[CK_TAIL]);
	if (chunk->codec == CK_CODEC_DELTA) {
		ck_wire_put_number(out, chunk->depth);
		ck_wire_put(out, chunk->bases, chunk->base_count * sizeof(*chunk->bases));
	}
}

GBytes *ck_chunks_encode(const GArray *chunks)
{
	GByteArray *out = g_byte_array_sized_new(chunks->len * 64);
	const struct ck_chunk *before = &(struct ck_chunk){0};

	for (size_t i = 0; i < chunks->len; i++) {
		const struct ck_chunk *chunk = &g_array_index(chunks, struct ck_chunk, i);

		put_chunk(out, chunk, before);
		before = chunk;
	}
	return g_byte_array_free_to_bytes(out);
}

/* On entry, `chunk` is the one before. */
static void get_chunk(struct ck_wire *in, struct ck_chunk *chunk)
{
	unsigned flags = ck_wire_get_number(in, ALL_FLAGS);

	*chunk = (struct ck_chunk){
		.place = {chunk->place.home, chunk->place.offset + chunk->place.size, 0, 0},
		.pack = chunk->pack,
		.offset = chunk->offset + chunk->stored_size,
		.similar[CK_HEAD] = chunk->similar[CK_TAIL],
		.codec = flags & CODEC,
		.anchor = flags & ANCHOR,
	};
	ck_wire_get(in, &chunk->id, sizeof(chunk->id));
	chunk->stored_size = ck_wire_get_number(in, CK_CHUNK_MAX + CK_TAG_SIZE);
	chunk->place.size = ck_wire_get_number(in, CK_CHUNK_MAX);
	chunk->place.checksum = ck_wire_get_u64(in);
	if (flags & HAS_HOME) {
		chunk->place.home = ck_wire_get_u64(in);
		chunk->place.offset = ck_wire_get_number(in, CK_HOME_SIZE);
	}
	if (flags & HAS_HEAD)
		chunk->similar[CK_HEAD] = ck_wire_get_u32(in);
	if (flags & HAS_TAIL)
		chunk->similar[CK_TAIL] = ck_wire_get_u32(in);
	if (chunk->codec == CK_CODEC_DELTA) {
		chunk->depth = ck_wire_get_number(in, CK_CHAIN_MAX);
		chunk->base_count = 1 + flags / MORE_BASES % CK_BASES_MAX;
		ck_wire_get(in, chunk->bases, chunk->base_count * sizeof(*chunk->bases));
		ck_wire_require(in, chunk->depth);
	}
	ck_wire_require(in, chunk->codec <= CK_CODEC_DELTA && chunk->stored_size &&
				    chunk->place.size &&
				    chunk->place.offset + chunk->place.size <= CK_HOME_SIZE);
}

GArray *ck_chunks_decode(struct ck_span bytes, const struct ck_pack *pack, GError **error)
{
	g_autoptr(GArray) chunks = g_array_new(false, false, sizeof(struct ck_chunk));
	struct ck_wire in = {.rest = bytes};
	struct ck_chunk chunk = {.pack = pack->id};

	while (in.rest.size) {
		get_chunk(&in, &chunk);
		chunk.number = chunks->len;
		ck_wire_require(&in, chunks->len < CK_PACK_CHUNKS_MAX &&
					     chunk.offset < pack->trailer_offset);
		g_array_append_val(chunks, chunk);
	}
	ck_wire_require(&in, chunk.offset + chunk.stored_size == pack->trailer_offset);
	return ck_wire_finish(&in, error) ? g_steal_pointer(&chunks) : NULL;
}

GBytes *ck_trailer_seal(const struct ck_identity *identity, const struct ck_pack_id *id,
			const GArray *chunks)
{
	g_autoptr(GBytes) record = ck_chunks_encode(chunks);
	GByteArray *trailer = g_bytes_unref_to_array(
		ck_envelope_seal(identity, ck_pack_name(id).text, ck_span_of(record)));

	/* The log has this size too. Here it lets a pack be read when nothing else is left. */
	ck_wire_put_u32(trailer, trailer->len);
	return g_byte_array_free_to_bytes(trailer);
}

GArray *ck_trailer_open(const struct ck_identity *identity, const struct ck_pack *pack,
			struct ck_span trailer, GError **error)
{
	struct ck_pack_name name = ck_pack_name(&pack->id);
	struct ck_span envelope = {trailer.bytes,
				   trailer.size - MIN(trailer.size, sizeof(uint32_t))};
	struct ck_wire end = {
		.rest = {trailer.bytes + envelope.size, trailer.size - envelope.size}};

	if (ck_wire_get_u32(&end) != envelope.size)
		envelope.size = 0;
	g_autoptr(GBytes) record =
		ck_envelope_open(identity, name.text, envelope, TRAILER_MAX, error);
	if (!record)
		return NULL;

	GArray *chunks = ck_chunks_decode(ck_span_of(record), pack, error);
	if (!chunks)
		g_prefix_error(error, "%s: ", name.text);
	return chunks;
}
