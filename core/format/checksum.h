/* XXH3, which finds damage. It never decides that two chunks are equal. */
#pragma once
#include <stddef.h>
#include <stdint.h>

uint64_t ck_checksum(const void *bytes, size_t size);
