#include "core/format/checksum.h"

#include <xxhash.h>

/* Redirects XXH3_64bits to the widest vectors that this CPU has. The hash is the same. */
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

uint64_t ck_checksum(const void *bytes, size_t size)
{
	return XXH3_64bits(bytes, size);
}
