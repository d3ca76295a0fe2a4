#include "core/data/packer.h"

#include <sys/mman.h>

#define SMALL_ROOM (64 * CK_KIB)

struct ck_packer {
	struct ck_identity identity;
	struct ck_pack pack;
	struct ck_cipher cipher;
	GArray *chunks;
	GBytes *room;
	size_t size;
};

ck_packer *ck_packer_new(const struct ck_identity *identity, enum ck_kind kind, uint64_t birth)
{
	ck_packer *packer = g_new(ck_packer, 1);

	*packer = (ck_packer){
		.identity = *identity,
		.pack = {.id = ck_pack_id_new(identity, birth), .kind = kind},
		.chunks = g_array_new(false, false, sizeof(struct ck_chunk)),
		.room = g_bytes_new_take(g_malloc(SMALL_ROOM), SMALL_ROOM),
	};
	packer->cipher = ck_pack_cipher(identity, &packer->pack.id);
	return packer;
}

void ck_packer_free(ck_packer *packer)
{
	if (!packer)
		return;
	g_array_unref(packer->chunks);
	g_bytes_unref(packer->room);
	g_free(packer);
}

static void unmap(void *room)
{
	munmap(room, CK_PACK_MAX);
}

/* Apart from the heap, which such blocks would bloat, and aligned as direct I/O needs. */
static GBytes *map_full_room(void)
{
	void *room = mmap(NULL, CK_PACK_MAX, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (room == MAP_FAILED)
		g_error("out of memory");
	madvise(room, CK_PACK_TARGET, MADV_HUGEPAGE);
	return g_bytes_new_with_free_func(room, CK_PACK_MAX, unmap, room);
}

static uint8_t *start_of(GBytes *room)
{
	return (uint8_t *)g_bytes_get_data(room, NULL);
}

static uint8_t *extend(ck_packer *packer, size_t more)
{
	size_t used = packer->size;

	packer->size += more;
	g_assert(packer->size <= CK_PACK_MAX);
	if (packer->size > g_bytes_get_size(packer->room)) {
		GBytes *full = map_full_room();

		memcpy(start_of(full), start_of(packer->room), used);
		g_bytes_unref(packer->room);
		packer->room = full;
	}
	return start_of(packer->room) + used;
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
			      g_bytes_new_from_bytes(packer->room, 0, packer->size)};
	g_bytes_unref(packer->room);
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
