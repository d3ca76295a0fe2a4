#include "core/format/chunker.h"

#include <glib.h>

/* A place is a cut if the gear hash of the window before it is below a threshold. */
#define THRESHOLD (UINT64_MAX / (CK_CHUNK_AVERAGE - CK_CHUNK_MIN))

/*
 * Data with few distinct windows, such as half-empty database pages, may have no such place. A cut
 * forced at the maximum would move with every insertion, so a long chunk first tries for an easier
 * one.
 */
#define LONG_CHUNK (192 * CK_KIB)
#define LONG_THRESHOLD (8 * THRESHOLD)

/* Each hash waits for the one before, so stretches of the input are hashed side by side. */
#define LANES 4
#define LANE_SIZE CK_KIB

static uint64_t splitmix64(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
	value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
	return value ^ (value >> 31);
}

void ck_chunker_init(struct ck_chunker *chunker, uint64_t seed)
{
	for (size_t i = 0; i < G_N_ELEMENTS(chunker->gear); i++)
		chunker->gear[i] = splitmix64(&seed);
}

/* The first cut that follows one of the bytes from `at` up to `end`, or NULL. */
static const uint8_t *scan(const uint64_t *gear, uint64_t threshold, const uint8_t *at,
			   const uint8_t *end)
{
	uint64_t hash = 0;

	for (const uint8_t *early = at - CK_CHUNKER_WINDOW; early < at; early++)
		hash = 2 * hash + gear[*early];
	while (at < end) {
		hash = 2 * hash + gear[*at++];
		if (hash < threshold)
			return at;
	}
	return NULL;
}

static bool lanes_have_cut(const uint64_t *gear, uint64_t threshold, const uint8_t *at)
{
	uint64_t hashes[LANES] = {0};

	for (const uint8_t *early = at - CK_CHUNKER_WINDOW; early < at; early++) {
#pragma GCC unroll 8
		for (size_t lane = 0; lane < LANES; lane++)
			hashes[lane] = 2 * hashes[lane] + gear[early[lane * LANE_SIZE]];
	}
#pragma GCC unroll 4
	for (size_t i = 0; i < LANE_SIZE; i++) {
#pragma GCC unroll 8
		for (size_t lane = 0; lane < LANES; lane++) {
			hashes[lane] = 2 * hashes[lane] + gear[at[lane * LANE_SIZE + i]];
			if (G_UNLIKELY(hashes[lane] < threshold))
				return true;
		}
	}
	return false;
}

static const uint8_t *find_cut(const uint64_t *gear, uint64_t threshold, const uint8_t *at,
			       const uint8_t *end)
{
	while ((size_t)(end - at) >= LANES * LANE_SIZE && !lanes_have_cut(gear, threshold, at))
		at += LANES * LANE_SIZE;
	return scan(gear, threshold, at, end);
}

size_t ck_chunker_cut(const struct ck_chunker *chunker, const uint8_t *bytes, size_t size)
{
	if (size < CK_CHUNK_MIN)
		return 0;

	const uint8_t *cut = find_cut(chunker->gear, THRESHOLD, bytes + CK_CHUNK_MIN - 1,
				      bytes + MIN(size, LONG_CHUNK));
	if (!cut && size > LONG_CHUNK)
		cut = find_cut(chunker->gear, LONG_THRESHOLD, bytes + LONG_CHUNK,
			       bytes + MIN(size, CK_CHUNK_MAX));
	if (cut)
		return cut - bytes;
	return size >= CK_CHUNK_MAX ? CK_CHUNK_MAX : 0;
}
