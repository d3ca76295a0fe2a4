/* The first byte says how much is a prefix; what remains is encoded, and decoded as is. */
#include "core/format/chunker.h"
#include "core/format/codec.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	struct ck_span prefix = {data + 1, (size - 1) * data[0] / 256};
	struct ck_span rest = {prefix.bytes + prefix.size, size - 1 - prefix.size};
	g_autofree uint8_t *scratch = g_malloc(rest.size);
	g_autofree uint8_t *plain = g_malloc(MAX(rest.size, CK_CHUNK_MAX));
	enum ck_codec codec;

	ck_codec_decode(CK_CODEC_ZSTD, rest, prefix, plain, CK_CHUNK_MAX);
	ck_codec_decode(CK_CODEC_DELTA, rest, prefix, plain, CK_CHUNK_MAX);

	struct ck_span stored = ck_codec_encode(rest, prefix, scratch, &codec);
	g_assert_true(ck_codec_decode(codec, stored, prefix, plain, rest.size));
	g_assert_cmpmem(plain, rest.size, rest.bytes, rest.size);
	return 0;
}
