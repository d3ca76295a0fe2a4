#include "core/format/codec.h"

#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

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
	ZSTD_CCtx_setParameter(contexts->encoder, ZSTD_c_format, ZSTD_f_zstd1_magicless);
	ZSTD_CCtx_setParameter(contexts->encoder, ZSTD_c_contentSizeFlag, 0);
	ZSTD_DCtx_setParameter(contexts->decoder, ZSTD_d_format, ZSTD_f_zstd1_magicless);
	g_private_set(&key, contexts);
	return contexts;
}

/* Returns 0 if the result does not fit. */
static size_t compress(struct ck_span plain, struct ck_span prefix, uint8_t *stored, size_t room)
{
	ZSTD_CCtx *encoder = thread_contexts()->encoder;

	ZSTD_CCtx_reset(encoder, ZSTD_reset_session_only);
	ZSTD_CCtx_refPrefix(encoder, prefix.bytes, prefix.size);
	size_t size = ZSTD_compress2(encoder, stored, room, plain.bytes, plain.size);
	return ZSTD_isError(size) ? 0 : size;
}

struct ck_span ck_codec_encode(struct ck_span plain, struct ck_span prefix, uint8_t *scratch,
			       enum ck_codec *codec)
{
	size_t delta = prefix.size ? compress(plain, prefix, scratch, plain.size / 2) : 0;
	size_t size = compress(plain, (struct ck_span){0}, scratch + delta, plain.size - delta);

	*codec = CK_CODEC_DELTA;
	if (delta && (!size || 2 * delta < size))
		return (struct ck_span){scratch, delta};
	*codec = size ? CK_CODEC_ZSTD : CK_CODEC_RAW;
	return size ? (struct ck_span){scratch + delta, size} : plain;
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
