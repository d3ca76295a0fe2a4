#include "core/format/codec.h"
#include "core/util/io.h"
#include "tests/unit/samples.h"

#include <string.h>

#define NONE ((struct ck_span){0})
#define SIZE (64 * CK_KIB)

static struct ck_span span_of(const GString *text)
{
	return (struct ck_span){(const uint8_t *)text->str, text->len};
}

/* Version 1 changes one record in 100 and inserts one in 200. */
static GString *records(uint64_t seed, unsigned count, unsigned version)
{
	GString *text = g_string_new(NULL);

	for (unsigned i = 0; i < count; i++) {
		uint32_t a = sample_next(&seed), b = sample_next(&seed);
		for (unsigned copy = 0; copy <= (version && i % 200 == 77); copy++) {
			uint32_t change = copy || (version && i % 100 == 33) ? b : 0;
			g_string_append_printf(
				text,
				"{\"key\":%08u,\"account\":%010u,\"session\":\"%08x%08x\","
				"\"state\":\"open\",\"region\":\"north\"}\n",
				i, a + change, a * b + change, b * b ^ change);
		}
	}
	return text;
}

/* Returns the stored size. */
static size_t round_trip(struct ck_span plain, struct ck_span prefix, enum ck_codec *codec)
{
	g_autofree uint8_t *scratch = g_malloc(plain.size);
	g_autofree uint8_t *decoded = g_malloc(plain.size + 1);
	struct ck_span stored = ck_codec_encode(plain, prefix, scratch, codec);
	struct ck_span truncated = {stored.bytes, stored.size - 1};

	g_assert_cmpuint(stored.size, <=, plain.size);
	g_assert_false(ck_codec_decode(*codec, stored, prefix, decoded, plain.size + 1));
	if (plain.size) {
		g_assert_false(ck_codec_decode(*codec, stored, prefix, decoded, plain.size - 1));
		g_assert_false(ck_codec_decode(*codec, truncated, prefix, decoded, plain.size));
	}
	g_assert_true(ck_codec_decode(*codec, stored, prefix, decoded, plain.size));
	g_assert_cmpmem(decoded, plain.size, plain.bytes, plain.size);
	return stored.size;
}

static size_t expect(enum ck_codec expected, struct ck_span plain, struct ck_span prefix)
{
	enum ck_codec codec;
	size_t size = round_trip(plain, prefix, &codec);

	g_assert_cmpint(codec, ==, expected);
	return size;
}

static void test_noise(void)
{
	g_autofree uint8_t *bytes = sample_noise(1, 2 * SIZE);

	expect(CK_CODEC_RAW, (struct ck_span){bytes, 0}, NONE);
	expect(CK_CODEC_RAW, (struct ck_span){bytes, SIZE}, NONE);
	expect(CK_CODEC_RAW, (struct ck_span){bytes, SIZE}, (struct ck_span){bytes + SIZE, SIZE});
}

/* Its bytes are as evenly spread as noise. */
static void test_repeated_noise(void)
{
	g_autofree uint8_t *bytes = sample_noise(2, SIZE);

	memcpy(bytes + SIZE / 2 + 1, bytes, SIZE / 2 - 1);
	g_assert_cmpuint(expect(CK_CODEC_ZSTD, (struct ck_span){bytes, SIZE}, NONE), <,
			 0.55 * SIZE);
}

static void test_delta(void)
{
	for (unsigned count = 600; count <= 2400; count *= 2) {
		g_autoptr(GString) old = records(1, 2 * count, 0);
		g_autoptr(GString) new = records(1, count, 1);
		size_t alone = expect(CK_CODEC_ZSTD, span_of(new), NONE);
		g_assert_cmpuint(expect(CK_CODEC_DELTA, span_of(new), span_of(old)), <, alone / 25);
	}
}

static void test_delta_that_does_not_pay(void)
{
	g_autoptr(GString) old = records(1, 600, 0);
	g_autoptr(GString) new = records(2, 600, 0);
	g_autofree uint8_t *zeros = g_malloc0(2 * SIZE);

	expect(CK_CODEC_ZSTD, span_of(new), span_of(old));
	expect(CK_CODEC_ZSTD, (struct ck_span){zeros, SIZE}, (struct ck_span){zeros + SIZE, SIZE});
}

/* Moved content is found, and a base that begins like a zstd dictionary is still only bytes. */
static void test_rotation(void)
{
	g_autofree uint8_t *old = sample_noise(3, 8 * SIZE);
	g_autofree uint8_t *new = g_malloc(SIZE);

	memcpy(old, (uint8_t[]){0x37, 0xa4, 0x30, 0xec}, 4);
	memcpy(new, old + 5 * SIZE, SIZE / 2);
	memcpy(new + SIZE / 2, old, SIZE / 2);
	expect(CK_CODEC_DELTA, (struct ck_span){new, SIZE}, (struct ck_span){old, 8 * SIZE});
}

static void test_random_edits(void)
{
	for (int round = 0; round < 200; round++) {
		g_autoptr(GString) old = records(round, 1 << g_test_rand_int_range(0, 12), 0);
		g_autoptr(GString) new = g_string_new(old->str);
		enum ck_codec codec;

		for (int edits = 1 << g_test_rand_int_range(0, 10); edits; edits--) {
			int at = g_test_rand_int_range(0, (int)new->len + 1);
			int from = g_test_rand_int_range(0, (int)old->len);
			int size = g_test_rand_int_range(0, 200);
			if (g_test_rand_bit())
				g_string_erase(new, at, MIN(size, (int)new->len - at));
			else
				g_string_insert_len(new, at, old->str + from,
						    MIN(size, (int)old->len - from));
		}
		round_trip(span_of(new), span_of(old), &codec);
	}
}

/* Encoders may improve, but what they once stored must decode for good. */
static void test_golden(void)
{
	static const char prefix[] =
		"the quick brown fox jumps over the lazy dog, and then over the fence";
	static const char plain[] =
		"the quick brown fox jumps over the lazy cat, and then over the fence";
	static const uint8_t delta[] = {0x00, 0x00, 0x5d, 0x00, 0x00, 0x18, 0x63, 0x61,
					0x74, 0x02, 0x00, 0xb0, 0xcc, 0xa3, 0x0c, 0x40};
	uint8_t decoded[sizeof(plain) - 1];
	struct ck_span stored = {delta, sizeof(delta)};

	g_assert_false(ck_codec_decode(CK_CODEC_DELTA, stored, NONE, decoded, sizeof(decoded)));
	g_assert_true(ck_codec_decode(CK_CODEC_DELTA, stored,
				      (struct ck_span){(const uint8_t *)prefix, strlen(prefix)},
				      decoded, sizeof(decoded)));
	g_assert_cmpmem(decoded, sizeof(decoded), plain, strlen(plain));
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/codec/noise", test_noise);
	g_test_add_func("/codec/repeated-noise", test_repeated_noise);
	g_test_add_func("/codec/delta", test_delta);
	g_test_add_func("/codec/delta-that-does-not-pay", test_delta_that_does_not_pay);
	g_test_add_func("/codec/rotation", test_rotation);
	g_test_add_func("/codec/random-edits", test_random_edits);
	g_test_add_func("/codec/golden", test_golden);
	return g_test_run();
}
