/* How a chunk's bytes are stored: raw, as zstd, or as zstd with similar chunks as its prefix. */
#pragma once
#include "core/util/error.h"

enum ck_codec {
	CK_CODEC_RAW,
	CK_CODEC_ZSTD,
	CK_CODEC_DELTA,
};

struct ck_span {
	const uint8_t *bytes;
	size_t size;
};

/*
 * Picks the codec for a chunk. `prefix` is its bases, one after the other, or empty. A delta is
 * kept only if it is tiny, or under three quarters of what plain compression gives. The result
 * points at `plain` or into `scratch`, which has room for plain.size bytes. Thread-safe.
 */
struct ck_span ck_codec_encode(struct ck_span plain, struct ck_span prefix, uint8_t *scratch,
			       enum ck_codec *codec);

/* False unless `stored` decodes to exactly `size` bytes. Thread-safe. */
bool ck_codec_decode(enum ck_codec codec, struct ck_span stored, struct ck_span prefix,
		     uint8_t *plain, size_t size);
