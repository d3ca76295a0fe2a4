/* Reads the input as a config object and as a wrapped key. */
#include "core/format/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
	g_autoptr(ck_keys) keys = ck_keys_new(NULL);
	struct ck_config config = {0};
	uint8_t master[CK_KEY_SIZE];

	if (ck_config_decode(bytes, &config, NULL))
		ck_config_is_authentic(&config, keys);
	g_assert_false(ck_key_unwrap(&config, bytes, &(struct ck_secret){CK_SECRET_KEY_FILE, bytes},
				     master, NULL));
	return 0;
}
