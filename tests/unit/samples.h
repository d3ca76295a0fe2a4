/* Seeded data that is the same on every platform and with every GLib. */
#pragma once
#include <glib.h>
#include <stdint.h>

static inline uint32_t sample_next(uint64_t *state)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return *state >> 32;
}

static inline uint8_t *sample_noise(uint64_t seed, size_t size)
{
	uint8_t *bytes = g_malloc(size + 1);

	for (size_t i = 0; i < size; i++)
		bytes[i] = sample_next(&seed) >> 24;
	return bytes;
}
