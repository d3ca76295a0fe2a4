#include "core/data/packer.h"

#include "core/format/chunker.h"

#define SMALL_ROOM (64 * CK_KIB)
/* Enough for any full pack with its trailer, so that its bytes are never moved. */
#define FULL_ROOM (CK_PACK_TARGET + 2 * CK_CHUNK_MAX)

struct ck_packer {
	struct ck_identity identity;
	struct ck_pack pack;
	struct ck_cipher cipher;
	GArray *chunks;
	uint8_t *bytes;
	size_t size, room;
};

ck_packer *ck_packer_new(const struct ck_identity *identity, enum ck_kind kind, uint64_t birth)
{
	ck_packer *packer = g_new(ck_packer, 1);

	*packer = (ck_packer){
		.identity = *identity,
		.pack = {.id = ck_pack_id_new(identity, birth), .kind = kind},
		.chunks = g_array_new(false, false, sizeof(struct ck_chunk)),
	};
	packer->cipher = ck_pack_cipher(identity, &packer->pack.id);
	return packer;
}

void ck_packer_free(ck_packer *packer)
{
	if (!packer)
		return;
	g_array_unref(packer->chunks);
	g_free(packer->bytes);
	g_free(packer);
}

static uint8_t *extend(ck_packer *packer, size_t more)
{
	packer->size += more;
	if (packer->size > packer->room) {
		packer->room =
			packer->size <= SMALL_ROOM ? SMALL_ROOM : MAX(FULL_ROOM, packer->size);
		packer->bytes = g_realloc(packer->bytes, packer->room);
	}
	return packer->bytes + packer->size - more;
}

void ck_packer_add(ck_packer *packer, struct ck_chunk *chunk, struct ck_span payload)
{
	chunk->pack = packer->pack.id;
	chunk->number = packer->chunks->len;
	chunk->offset = packer->size;
	chunk->stored_size = payload.size + ck_cipher_overhead(&packer->cipher);
	ck_cipher_seal(&packer->cipher, chunk->offset, payload, extend(packer, chunk->stored_size));
	g_array_append_vals(packer->chunks, chunk, 1);
}

bool ck_packer_is_full(const ck_packer *packer)
{
	return packer->size + packer->chunks->len * sizeof(struct ck_chunk) >= CK_PACK_TARGET ||
	       packer->chunks->len == CK_PACK_CHUNKS_MAX;
}

ck_parcel *ck_packer_finish(ck_packer *packer)
{
	g_autoptr(GBytes) trailer =
		ck_trailer_seal(&packer->identity, &packer->pack.id, packer->chunks);
	size_t size = g_bytes_get_size(trailer);
	ck_parcel *parcel = g_new(ck_parcel, 1);

	packer->pack.trailer_offset = packer->size;
	memcpy(extend(packer, size), g_bytes_get_data(trailer, NULL), size);
	packer->pack.size = packer->size;
	*parcel = (ck_parcel){packer->pack, packer->chunks,
			      g_bytes_new_take(packer->bytes, packer->size)};
	g_free(packer);
	return parcel;
}

struct ck_span ck_parcel_trailer(const ck_parcel *parcel)
{
	return (struct ck_span){ck_span_of(parcel->image).bytes + parcel->pack.trailer_offset,
				parcel->pack.size - parcel->pack.trailer_offset};
}

void ck_parcel_free(ck_parcel *parcel)
{
	if (!parcel)
		return;
	g_array_unref(parcel->chunks);
	g_bytes_unref(parcel->image);
	g_free(parcel);
}
