/* Builds one pack in memory. For one thread at a time. */
#pragma once
#include "core/format/pack.h"

typedef struct ck_packer ck_packer;

/* A finished pack. */
typedef struct ck_parcel {
	struct ck_pack pack;
	GArray *chunks;
	GBytes *image;
} ck_parcel;

ck_packer *ck_packer_new(const struct ck_identity *identity, enum ck_kind kind, uint64_t birth);
void ck_packer_free(ck_packer *packer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_packer, ck_packer_free)

/* Sets the chunk's pack, offset and stored size. The packer must not be full. */
void ck_packer_add(ck_packer *packer, struct ck_chunk *chunk, struct ck_span payload);
bool ck_packer_is_full(const ck_packer *packer);
/* Frees the packer, which must hold a chunk. */
ck_parcel *ck_packer_finish(ck_packer *packer);

struct ck_span ck_parcel_trailer(const ck_parcel *parcel);
void ck_parcel_free(ck_parcel *parcel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_parcel, ck_parcel_free)
