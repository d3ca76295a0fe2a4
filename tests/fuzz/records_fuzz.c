/* The first byte picks a kind of record. `test-records --seeds DIRECTORY` writes the corpus. */
#include "tests/unit/records.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size)
		g_bytes_unref(recode(data[0] % RECORD_KINDS, (struct ck_span){data + 1, size - 1}));
	return 0;
}
