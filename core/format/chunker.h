/* Content-defined chunking. The cuts are the same on every CPU. */
#pragma once
#include "core/util/io.h"

#include <stdint.h>

#define CK_CHUNK_MIN (16 * CK_KIB)
#define CK_CHUNK_AVERAGE (64 * CK_KIB)
#define CK_CHUNK_MAX (256 * CK_KIB)

/* Whether a place is a cut depends on this many bytes before it, at most, and on no others. */
#define CK_CHUNKER_WINDOW 64

struct ck_chunker {
	uint64_t gear[256];
};

/* An encrypted repository has a secret seed, so that chunk sizes do not identify known files. */
void ck_chunker_init(struct ck_chunker *chunker, uint64_t seed);

/* The size of the first chunk of `bytes`, or 0 if that takes more bytes to tell. */
size_t ck_chunker_cut(const struct ck_chunker *chunker, const uint8_t *bytes, size_t size);
