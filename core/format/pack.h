/* A pack: chunks, then a trailer that indexes them. The trailers are the only stored index. */
#pragma once
#include "core/format/envelope.h"
#include "core/format/home.h"

#define CK_PACKS "packs"
#define CK_PACK_TARGET (16 * CK_MIB)
#define CK_PACK_MAX (64 * CK_MIB)
#define CK_PACK_CHUNKS_MAX 32768
#define CK_BIRTH_MAX ((UINT64_C(1) << 40) - 1)
#define CK_BASES_MAX 4
#define CK_CHAIN_MAX 32 /* what readers accept; writers stay well below */
/* Chunks under one delta: writers stay far below this too. */
#define CK_CHAIN_STEPS_MAX 4096

/* Eight random bytes, the second of its birth in five, and three of the repository's id. */
struct ck_pack_id {
	uint8_t bytes[16];
};

struct ck_pack_name {
	char text[48];
};

/* Directories and chunk lists have packs of their own, so browsing needs no index of the rest. */
enum ck_kind {
	CK_KIND_TREE,
	CK_KIND_DATA,
	CK_KINDS,
};

struct ck_pack {
	struct ck_pack_id id;
	enum ck_kind kind;
	uint32_t size;
	uint32_t trailer_offset;
	uint64_t commit;	/* that carries the pack inline, or 0 if it is an object */
	uint32_t commit_offset; /* from the start of that commit's object */
	int64_t retired_at;	/* 0 while it is live */
};

enum ck_side {
	CK_HEAD,
	CK_TAIL,
	CK_SIDES,
};

/* One stored copy of a chunk. */
struct ck_chunk {
	struct ck_id id;
	struct ck_place place;
	struct ck_pack_id pack;
	uint32_t offset;
	uint32_t stored_size;
	uint32_t similar[CK_SIDES]; /* keys of the cuts before and after it, or 0 */
	uint16_t number;	    /* among the chunks of its pack */
	uint8_t codec;
	uint8_t depth; /* 0, or for a delta more than that of each base */
	bool anchor;   /* a delta against an older ancestor, which later chains return to */
	uint8_t base_count;
	struct ck_id bases[CK_BASES_MAX]; /* last, so that the index can leave out the unused */
};

struct ck_pack_id ck_pack_id_new(const struct ck_identity *identity, uint64_t birth);
uint64_t ck_pack_id_birth(const struct ck_pack_id *id);
gboolean ck_pack_id_equal(const void *a, const void *b);
int ck_pack_id_compare(const void *a, const void *b);
/* An empty array of struct ck_pack_id. */
GArray *ck_pack_ids_new(void);
/* Sorts such an array and drops repeats. */
void ck_pack_ids_tidy(GArray *ids);
/* These two need a tidy array, and leave it so. */
void ck_pack_ids_add(GArray *ids, const struct ck_pack_id *id);
bool ck_pack_ids_contain(GArray *ids, const struct ck_pack_id *id);
struct ck_pack_name ck_pack_name(const struct ck_pack_id *id);
/* False for the name of any object that is not a pack of this repository. */
bool ck_pack_name_parse(const struct ck_identity *identity, const char *name,
			struct ck_pack_id *id);
/* Seals each chunk, with its offset as the nonce. */
struct ck_cipher ck_pack_cipher(const struct ck_identity *identity, const struct ck_pack_id *id);

void ck_pack_encode(GByteArray *out, const struct ck_pack *pack);
struct ck_pack ck_pack_decode(struct ck_wire *in);

/* `chunks` are struct ck_chunk, back to back from offset 0. This is the trailer's plain text. */
GBytes *ck_chunks_encode(const GArray *chunks);
GArray *ck_chunks_decode(struct ck_span bytes, const struct ck_pack *pack, GError **error);

/* All of a pack from its trailer_offset on. */
GBytes *ck_trailer_seal(const struct ck_identity *identity, const struct ck_pack_id *id,
			const GArray *chunks);
GArray *ck_trailer_open(const struct ck_identity *identity, const struct ck_pack *pack,
			struct ck_span trailer, GError **error);
