#include "core/store/s3_checksum.h"

#include <openssl/evp.h>

char *ck_s3_md5(GBytes *body)
{
	unsigned char digest[EVP_MAX_MD_SIZE];
	size_t size = 0;

	/* It guards against accidents only, so it is asked for even where FIPS rules apply. */
	EVP_Q_digest(NULL, "MD5", "-fips", g_bytes_get_data(body, NULL), g_bytes_get_size(body),
		     digest, &size);
	return g_base64_encode(digest, size);
}

#ifdef __x86_64__
#include <nmmintrin.h>

__attribute__((target("sse4.2"))) static uint32_t crc32c(const unsigned char *bytes, size_t size)
{
	uint64_t crc = UINT32_MAX, word;

	for (; size >= sizeof(word); bytes += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		crc = _mm_crc32_u64(crc, word);
	}
	while (size--)
		crc = _mm_crc32_u8((uint32_t)crc, *bytes++);
	return ~(uint32_t)crc;
}

char *ck_s3_crc32c(GBytes *body)
{
	if (!__builtin_cpu_supports("sse4.2"))
		return NULL;

	uint32_t crc = crc32c(g_bytes_get_data(body, NULL), g_bytes_get_size(body));
	crc = GUINT32_TO_BE(crc);
	return g_base64_encode((const unsigned char *)&crc, sizeof(crc));
}
#else
char *ck_s3_crc32c(GBytes *body)
{
	return NULL;
}
#endif
