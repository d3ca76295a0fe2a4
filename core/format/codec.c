#include "core/format/codec.h"

#include "core/util/io.h"

#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#define NO_PREFIX ((struct ck_span){0})

/* A prime number of pieces does not fall in step with the pages of a database. */
#define PIECES 17
#define PIECE_SIZE 128
#define FRAME_OVERHEAD 24
#define WORTH_SAMPLING (16 * CK_KIB)

/* A chunk that begins or ends like its prefix for this long is worth a delta without a trial. */
#define SHARED_END 512

#define PROBES 512
#define MANY_VALUES 64

struct contexts {
	ZSTD_CCtx *encoder;
	ZSTD_DCtx *decoder;
};

static void free_contexts(void *data)
{
	struct contexts *contexts = data;

	ZSTD_freeCCtx(contexts->encoder);
	ZSTD_freeDCtx(contexts->decoder);
	g_free(contexts);
}

static struct contexts *thread_contexts(void)
{
	static GPrivate key = G_PRIVATE_INIT(free_contexts);
	struct contexts *contexts = g_private_get(&key);

	if (contexts)
		return contexts;
	contexts = g_new(struct contexts, 1);
	*contexts = (struct contexts){ZSTD_createCCtx(), ZSTD_createDCtx()};
	if (!contexts->encoder || !contexts->decoder)
		g_error("out of memory");
	ZSTD_CCtx_setParameter(contexts->encoder, ZSTD_c_compressionLevel, 1);
	ZSTD_CCtx_setParameter(contexts->encoder, ZSTD_c_windowLog, 21);
	ZSTD_CCtx_setParameter(contexts->encoder, ZSTD_c_format, ZSTD_f_zstd1_magicless);
	ZSTD_CCtx_setParameter(contexts->encoder, ZSTD_c_contentSizeFlag, 0);
	ZSTD_DCtx_setParameter(contexts->decoder, ZSTD_d_format, ZSTD_f_zstd1_magicless);
	g_private_set(&key, contexts);
	return contexts;
}

/* Among bytes of many values, as in code or SST files, literals are dear and short matches pay. */
static int shortest_match(struct ck_span plain)
{
	bool seen[UINT8_MAX + 1] = {0};
	unsigned values = 0;

	for (size_t i = 0; i < plain.size; i += (plain.size / PROBES) | 1)
		seen[plain.bytes[i]] = true;
	for (size_t i = 0; i < sizeof(seen); i++)
		values += seen[i];
	return values > MANY_VALUES ? 5 : 6;
}

/*
 * Level 1 with a table that fits the prefix, of which zstd would otherwise index only the end. On
 * records, higher levels are both slower and larger: they take short matches that do not pay.
 * Returns 0 if the result does not fit.
 */
static size_t compress(struct ck_span plain, struct ck_span prefix, uint8_t *stored, size_t room)
{
	ZSTD_CCtx *encoder = thread_contexts()->encoder;
	int table_bits = CLAMP((int)g_bit_storage(prefix.size) - 3, 13, 20);

	ZSTD_CCtx_reset(encoder, ZSTD_reset_session_only);
	ZSTD_CCtx_setParameter(encoder, ZSTD_c_hashLog, table_bits);
	ZSTD_CCtx_setParameter(encoder, ZSTD_c_minMatch, prefix.size ? 6 : shortest_match(plain));
	ZSTD_CCtx_refPrefix(encoder, prefix.bytes, prefix.size);
	size_t size = ZSTD_compress2(encoder, stored, room, plain.bytes, plain.size);
	return ZSTD_isError(size) ? 0 : size;
}

/* What compression would give, judged by pieces from all over the chunk. It errs high. */
static size_t estimate(struct ck_span plain, struct ck_span prefix)
{
	uint8_t sample[PIECES][PIECE_SIZE], stored[sizeof(sample)];

	for (size_t i = 0; i < PIECES; i++)
		memcpy(sample[i], plain.bytes + i * (plain.size / PIECES), PIECE_SIZE);

	size_t size = compress((struct ck_span){(uint8_t *)sample, sizeof(sample)}, prefix, stored,
			       sizeof(stored));
	size = size ? size - MIN(size, FRAME_OVERHEAD) : sizeof(sample);
	return size * plain.size / sizeof(sample);
}

static bool share_an_end(struct ck_span plain, struct ck_span prefix)
{
	return prefix.size >= SHARED_END &&
	       (memcmp(plain.bytes, prefix.bytes, SHARED_END) == 0 ||
		memcmp(plain.bytes + plain.size - SHARED_END,
		       prefix.bytes + prefix.size - SHARED_END, SHARED_END) == 0);
}

static bool is_hopeless(struct ck_span plain, struct ck_span prefix)
{
	return plain.size >= WORTH_SAMPLING && !share_an_end(plain, prefix) &&
	       estimate(plain, prefix) > estimate(plain, NO_PREFIX) * 7 / 8;
}

/* A delta of next to nothing proves nothing: that is also what a chunk of zeros compresses to. */
static bool clearly_wins(size_t delta_size, struct ck_span plain)
{
	if (!delta_size || plain.size < WORTH_SAMPLING)
		return false;
	return (delta_size > 2 * FRAME_OVERHEAD && delta_size < plain.size / 64) ||
	       delta_size < estimate(plain, NO_PREFIX) / 4;
}

struct ck_span ck_codec_encode(struct ck_span plain, struct ck_span prefix, uint8_t *scratch,
			       enum ck_codec *codec)
{
	size_t delta_size = prefix.size && !is_hopeless(plain, prefix)
				    ? compress(plain, prefix, scratch, plain.size / 2)
				    : 0;

	*codec = CK_CODEC_DELTA;
	if (clearly_wins(delta_size, plain))
		return (struct ck_span){scratch, delta_size};

	/* Saving under a 64th is not worth decoding, and then zstd does not even copy the bytes. */
	g_autofree uint8_t *delta = g_memdup2(scratch, delta_size);
	size_t size = compress(plain, NO_PREFIX, scratch, plain.size - plain.size / 64);
	if (delta && 4 * delta_size < 3 * (size ? size : plain.size))
		return (struct ck_span){memcpy(scratch, delta, delta_size), delta_size};
	*codec = size && size < plain.size ? CK_CODEC_ZSTD : CK_CODEC_RAW;
	return *codec == CK_CODEC_ZSTD ? (struct ck_span){scratch, size} : plain;
}

bool ck_codec_decode(enum ck_codec codec, struct ck_span stored, struct ck_span prefix,
		     uint8_t *plain, size_t size)
{
	if (codec == CK_CODEC_RAW) {
		if (stored.size == size && size)
			memmove(plain, stored.bytes, size);
		return stored.size == size;
	}

	ZSTD_DCtx *decoder = thread_contexts()->decoder;
	ZSTD_DCtx_refPrefix(decoder, prefix.bytes, codec == CK_CODEC_DELTA ? prefix.size : 0);
	return ZSTD_decompressDCtx(decoder, plain, size, stored.bytes, stored.size) == size;
}
