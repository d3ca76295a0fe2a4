#include "core/format/config.h"
#include "core/util/clock.h"

#define KEY_TEXT "0123456789abcdef0123456789abcdef"

static const uint8_t master[CK_KEY_SIZE] = {1, 2, 3};
static const struct ck_config repository = {.id = {7}, .encrypted = true};

/* Made from docs/format-primitives.md by another implementation. */
static const char golden_config[] =
	"{\"version\": 1, \"id\": \"07000000000000000000000000000000\", \"chunker\": {\"name\": "
	"\"gear\", \"min\": 16384, \"average\": 65536, \"max\": 262144}, \"encrypted\": true, "
	"\"proof\": \"8026db6ad58543a7610589ba90f558434ffed497b6cfef383582a0d1580ec5a9\"}";
static const char golden_password_key[] =
	"{\"kind\": \"password\", \"created\": 1700000000, \"scrypt\": {\"n\": 1024, \"r\": 8, "
	"\"p\": 1}, \"salt\": "
	"\"000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f\", \"sealed\": "
	"\"13c13f390002ab3e4a08b8bd86139ff275fbfc8a3d27bb556d25254f80e976948757555e25fcffd79b6f2c17"
	"77a8bb65\"}";
static const char golden_file_key[] =
	"{\"kind\": \"key-file\", \"created\": 1700000000, \"salt\": "
	"\"000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f\", \"sealed\": "
	"\"b484ac89ce804e5521c418f47b30b717e39e6333068d3385d98ee7b28c7b25d555b3f4831854aaedba0fccdf"
	"5d8a4b81\"}";

static GBytes *edited(const char *text, const char *old, const char *new)
{
	GString *copy = g_string_new(text);

	g_assert_true(!old || g_string_replace(copy, old, new, 1) == 1);
	return g_string_free_to_bytes(copy);
}

/* Returns the error's code, or 0. */
static int decode(const char *old, const char *new, struct ck_config *config)
{
	g_autoptr(GBytes) bytes = edited(golden_config, old, new);
	g_autoptr(GError) error = NULL;

	return ck_config_decode(bytes, config, &error) ? 0 : error->code;
}

static int unwrap(const struct ck_config *config, GBytes *wrapped, enum ck_secret_kind kind,
		  const char *text)
{
	g_autoptr(GBytes) bytes = g_bytes_new(text, strlen(text));
	g_autoptr(GError) error = NULL;
	uint8_t found[CK_KEY_SIZE];

	if (!ck_key_unwrap(config, wrapped, &(struct ck_secret){kind, bytes}, found, &error))
		return error->code;
	g_assert_cmpmem(found, sizeof(found), master, sizeof(master));
	return 0;
}

static GBytes *wrap(enum ck_secret_kind kind, const char *text, GError **error)
{
	g_autoptr(GBytes) bytes = g_bytes_new(text, strlen(text));

	return ck_key_wrap(&repository, master, &(struct ck_secret){kind, bytes}, error);
}

static void test_round_trip(void)
{
	for (int encrypted = 0; encrypted < 2; encrypted++) {
		g_autoptr(ck_keys) keys = ck_keys_new(encrypted ? master : NULL);
		g_autoptr(ck_keys) other = ck_keys_new(encrypted ? NULL : master);
		struct ck_config config = {.id = {0xab}, .encrypted = encrypted}, decoded;
		g_autoptr(GBytes) bytes = ck_config_encode(&config, keys);

		g_assert_true(ck_config_decode(bytes, &decoded, NULL));
		g_assert_cmpmem(&decoded, sizeof(decoded), &config, sizeof(config));
		g_assert_true(ck_config_is_authentic(&decoded, keys));
		g_assert_false(ck_config_is_authentic(&decoded, other));
	}
}

static void test_changed_config(void)
{
	g_autoptr(ck_keys) keys = ck_keys_new(master);
	struct ck_config config;

	g_assert_cmpint(decode(NULL, NULL, &config), ==, 0);
	g_assert_true(ck_config_is_authentic(&config, keys));
	g_assert_cmpint(decode("true", "false", &config), ==, 0);
	g_assert_false(ck_config_is_authentic(&config, keys));
	g_assert_cmpint(decode("\"07", "\"08", &config), ==, 0);
	g_assert_false(ck_config_is_authentic(&config, keys));

	g_assert_cmpint(decode("\"version\": 1", "\"version\": 2, \"new\": 0", &config), ==,
			ENOTSUP);
	g_assert_cmpint(decode("\"version\": 1", "\"version\": 0", &config), ==, EBADMSG);
	g_assert_cmpint(decode("65536", "65537", &config), ==, EBADMSG);
	g_assert_cmpint(decode("\"07", "\"", &config), ==, EBADMSG);
	g_assert_cmpint(decode("\"07", "\"0z", &config), ==, EBADMSG);
	g_assert_cmpint(decode(golden_config, "", &config), ==, EBADMSG);
}

static void test_password(void)
{
	g_autoptr(GBytes) golden = edited(golden_password_key, NULL, NULL);
	int64_t before = ck_clock_wall() - CK_SECOND;
	g_autoptr(GBytes) fresh = wrap(CK_SECRET_PASSWORD, "new", NULL);
	struct ck_key_info info;

	g_assert_cmpint(unwrap(&repository, golden, CK_SECRET_PASSWORD, "secret"), ==, 0);
	g_assert_cmpint(unwrap(&repository, golden, CK_SECRET_PASSWORD, "Secret"), ==,
			EKEYREJECTED);
	g_assert_cmpint(unwrap(&repository, golden, CK_SECRET_KEY_FILE, "secret"), ==,
			EKEYREJECTED);
	g_assert_cmpint(unwrap(&(struct ck_config){0}, golden, CK_SECRET_PASSWORD, "secret"), ==,
			EKEYREJECTED);
	g_assert_cmpint(unwrap(&repository, fresh, CK_SECRET_PASSWORD, "new"), ==, 0);
	g_assert_true(ck_key_describe(fresh, &info, NULL));
	g_assert_cmpint(info.kind, ==, CK_SECRET_PASSWORD);
	g_assert_cmpint(info.created, >, before);
}

static void test_key_file(void)
{
	g_autoptr(GBytes) golden = edited(golden_file_key, NULL, NULL);
	g_autoptr(GBytes) fresh = wrap(CK_SECRET_KEY_FILE, KEY_TEXT "\n", NULL);

	g_assert_cmpint(unwrap(&repository, golden, CK_SECRET_KEY_FILE, KEY_TEXT), ==, 0);
	g_assert_cmpint(
		unwrap(&repository, fresh, CK_SECRET_KEY_FILE, "\xef\xbb\xbf" KEY_TEXT " \r\n"), ==,
		0);
	g_assert_cmpint(unwrap(&repository, fresh, CK_SECRET_KEY_FILE, KEY_TEXT "0"), ==,
			EKEYREJECTED);
	g_assert_cmpint(unwrap(&repository, fresh, CK_SECRET_KEY_FILE, ""), ==, EKEYREJECTED);
}

static void test_weak_secrets(void)
{
	g_autoptr(GError) empty = NULL;
	g_autoptr(GError) brief = NULL;

	g_assert_null(wrap(CK_SECRET_PASSWORD, "", &empty));
	g_assert_error(empty, CK_ERROR, EINVAL);
	g_assert_null(wrap(CK_SECRET_KEY_FILE, "a password in a file\n", &brief));
	g_assert_error(brief, CK_ERROR, EINVAL);
}

static void test_changed_key(void)
{
	static const struct {
		const char *old, *new;
		int code;
	} edits[] = {
		{"1700000000", "1700000001", EKEYREJECTED},
		{"\"n\": 1024", "\"n\": 2048", EKEYREJECTED},
		{"\"n\": 1024", "\"n\": 1025", EBADMSG},
		{"\"n\": 1024", "\"n\": 2097152", EBADMSG},
		{"\"r\": 8", "\"r\": 4611686018427387904", EBADMSG},
		{"\"p\": 1", "\"p\": 0", EBADMSG},
		{"password", "key-file", EBADMSG},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(edits); i++) {
		g_autoptr(GBytes) key = edited(golden_password_key, edits[i].old, edits[i].new);
		g_assert_cmpint(unwrap(&repository, key, CK_SECRET_PASSWORD, "secret"), ==,
				edits[i].code);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/config/round-trip", test_round_trip);
	g_test_add_func("/config/changed-config", test_changed_config);
	g_test_add_func("/config/password", test_password);
	g_test_add_func("/config/key-file", test_key_file);
	g_test_add_func("/config/weak-secrets", test_weak_secrets);
	g_test_add_func("/config/changed-key", test_changed_key);
	return g_test_run();
}
