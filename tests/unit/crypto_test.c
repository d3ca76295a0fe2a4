/* The expected values come from docs/format-primitives.md by way of other implementations. */
#include "core/format/checksum.h"
#include "core/format/crypto.h"
#include "tests/unit/samples.h"

static const uint8_t master[CK_KEY_SIZE] = {1, 2, 3};
static const uint8_t other_master[CK_KEY_SIZE] = {4, 5, 6};

static void expect_id(const ck_keys *keys, const char *text, const char *expected)
{
	struct ck_id id = ck_keys_identify(keys, text, strlen(text));
	struct ck_id_text hex = ck_id_hex(&id);

	g_assert_cmpstr(hex.text, ==, expected);
}

static void test_ids(void)
{
	g_autoptr(ck_keys) plain = ck_keys_new(NULL);
	g_autoptr(ck_keys) secret = ck_keys_new(master);
	g_autoptr(ck_keys) other = ck_keys_new(other_master);

	/* A thread's contexts serve one key after another. */
	for (int round = 0; round < 2; round++) {
		expect_id(plain, "abc",
			  "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
		expect_id(secret, "abc",
			  "991dffe129dd5655debe274b455c6b3a928fd6766300799738bd7adea975c19a");
		expect_id(secret, "",
			  "2e9fef6a9f90f44cead31e6595ca6eed4f233b919d386d6b81fcd8b23e3d2cab");
		expect_id(other, "abc",
			  "cbefe2f4288b643ca51755d89fc4898882eb6f24f0b8ab16da5b6183ddfd1b79");
	}
	g_assert_cmphex(ck_keys_chunker_seed(plain), ==, 0);
	g_assert_cmphex(ck_keys_chunker_seed(secret), ==, 0x64bc0edcb2811c5e);
}

static void test_checksum(void)
{
	g_autofree uint8_t *bytes = sample_noise(1, 100000);

	g_assert_cmphex(ck_checksum("", 0), ==, 0x2d06800538d394c2);
	g_assert_cmphex(ck_checksum(bytes, 100000), ==, 0x17728b9ba27f68a8);
}

static void test_cipher(void)
{
	g_autoptr(ck_keys) keys = ck_keys_new(master);
	struct ck_cipher cipher = ck_keys_cipher(keys, "label", 5);
	struct ck_cipher other = ck_keys_cipher(keys, "other", 5);
	uint8_t bytes[3 + CK_TAG_SIZE], scratch[sizeof(bytes)];
	struct ck_span sealed = {bytes, sizeof(bytes)}, plain;

	ck_cipher_seal(&cipher, 258, (struct ck_span){(const uint8_t *)"abc", 3}, bytes);
	struct ck_id_text hex = ck_hex(bytes, sizeof(bytes));
	g_assert_cmpstr(hex.text, ==, "7af4f3dd8a59c3d3d81213ddb8d79157f8ad33");

	g_assert_false(ck_cipher_open(&other, 258, sealed, scratch, &plain));
	g_assert_false(ck_cipher_open(&cipher, 259, sealed, scratch, &plain));
	for (size_t i = 0; i < sizeof(bytes); i++) {
		g_assert_false(
			ck_cipher_open(&cipher, 258, (struct ck_span){bytes, i}, scratch, &plain));
		bytes[i] ^= 1;
		g_assert_false(ck_cipher_open(&cipher, 258, sealed, scratch, &plain));
		bytes[i] ^= 1;
	}
	g_assert_true(ck_cipher_open(&cipher, 258, sealed, scratch, &plain));
	g_assert_cmpmem(plain.bytes, plain.size, "abc", 3);
}

static void test_plain_cipher(void)
{
	g_autoptr(ck_keys) keys = ck_keys_new(NULL);
	struct ck_cipher cipher = ck_keys_cipher(keys, "label", 5);
	struct ck_span plain;
	uint8_t bytes[3];

	ck_cipher_seal(&cipher, 1, (struct ck_span){(const uint8_t *)"abc", 3}, bytes);
	g_assert_true(ck_cipher_open(&cipher, 1, (struct ck_span){bytes, 3}, NULL, &plain));
	g_assert_cmpmem(plain.bytes, plain.size, "abc", 3);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/crypto/ids", test_ids);
	g_test_add_func("/crypto/checksum", test_checksum);
	g_test_add_func("/crypto/cipher", test_cipher);
	g_test_add_func("/crypto/plain-cipher", test_plain_cipher);
	return g_test_run();
}
