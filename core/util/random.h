/* Unpredictable bytes. Core draws them only here, so that a simulation can link its own. */
#pragma once
#include <stddef.h>
#include <stdint.h>

void ck_random_fill(void *bytes, size_t size);

static inline uint64_t ck_random_u64(void)
{
	uint64_t value;

	ck_random_fill(&value, sizeof(value));
	return value;
}
