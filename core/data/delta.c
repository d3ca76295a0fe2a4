#include "core/data/delta.h"

#include "core/format/checksum.h"
#include "core/format/chunker.h"

#define SIZE_MIN (2 * CK_KIB)
#define DEPTH_MAX 8
/* Past this, a chain that returned to the anchor would have too few steps left to be worth it. */
#define ANCHOR_DEPTH_MAX 6
#define STEPS_PER_BASE_MAX (CK_CHAIN_STEPS_MAX / CK_BASES_MAX / 4)
#define TRAIL_MAX 16
/* Without a known cut at both ends, a match is guessed only this far from the one that is known. */
#define GUESS_REACH (256 * CK_KIB)
#define SLACK (4 * CK_KIB)

struct chooser {
	ck_index *index;
	ck_resolver *resolver;
};

/* Consecutive old chunks, leading away from a cut. */
struct trail {
	const struct ck_chunk *chunks[TRAIL_MAX];
	size_t count;
	uint64_t size;
};

uint32_t ck_cut_after(struct ck_span chunk)
{
	if (chunk.size < SIZE_MIN)
		return 0;
	return ck_checksum(chunk.bytes + chunk.size - CK_CHUNKER_WINDOW, CK_CHUNKER_WINDOW);
}

uint32_t ck_cut_at_start(struct ck_span chunk)
{
	return chunk.size < SIZE_MIN ? 0 : ck_checksum(chunk.bytes, CK_CHUNKER_WINDOW);
}

static const struct ck_chunk *chunk_at(const struct chooser *chooser, enum ck_side side,
				       uint32_t cut)
{
	struct ck_id id;

	return ck_index_similar(chooser->index, side, cut, &id)
		       ? ck_resolver_find(chooser->resolver, &id)
		       : NULL;
}

/* From the chunk that has `cut` at `side`, until it is `size` long. True if it comes to `goal`. */
static bool follow(const struct chooser *chooser, enum ck_side side, uint32_t cut, uint32_t goal,
		   uint64_t size, struct trail *trail)
{
	for (const struct ck_chunk *chunk; trail->count < TRAIL_MAX && trail->size < size &&
					   (chunk = chunk_at(chooser, side, cut));) {
		trail->chunks[trail->count++] = chunk;
		trail->size += chunk->place.size;
		cut = chunk->similar[!side];
		if (cut == goal && goal)
			return true;
	}
	return false;
}

/* How many chunks decoding this one may take, counted no further than `most`. */
static unsigned count_steps(ck_resolver *resolver, const struct ck_chunk *chunk, unsigned most)
{
	unsigned steps = 1;

	for (size_t i = 0; i < chunk->base_count && steps < most; i++)
		steps += count_steps(resolver, ck_resolver_find(resolver, &chunk->bases[i]),
				     most - steps);
	return steps;
}

static bool is_full(ck_resolver *resolver, const struct ck_chunk *chunk)
{
	return chunk->depth >= DEPTH_MAX ||
	       count_steps(resolver, chunk, STEPS_PER_BASE_MAX) >= STEPS_PER_BASE_MAX;
}

static void add(struct ck_bases *bases, const struct ck_chunk *base)
{
	for (size_t i = 0; i < bases->count; i++)
		if (ck_id_equal(&bases->chunks[i].id, &base->id))
			return;
	if (bases->count < CK_BASES_MAX)
		bases->chunks[bases->count++] = *base;
}

/*
 * A full chain goes on from its ancestors. Always returning to the root would repeat every change
 * since; returning to where the last full chain went on from repeats only one chain's worth.
 */
static void add_ancestors(ck_resolver *resolver, struct ck_bases *bases,
			  const struct ck_chunk *chunk, bool to_root)
{
	for (size_t i = 0; i < chunk->base_count && bases->count < CK_BASES_MAX; i++) {
		const struct ck_chunk *parent = ck_resolver_find(resolver, &chunk->bases[i]);

		if (!parent->depth ||
		    (parent->anchor && !to_root && parent->depth <= ANCHOR_DEPTH_MAX &&
		     !is_full(resolver, parent)))
			add(bases, parent);
		else
			add_ancestors(resolver, bases, parent, to_root || parent->anchor);
	}
}

/* Adds the chunks of the trail that overlap the range, as long as there are fewer than `most`. */
static void add_range(const struct chooser *chooser, const struct trail *trail, uint64_t start,
		      uint64_t end, size_t most, struct ck_bases *bases)
{
	uint64_t offset = 0;

	for (size_t i = 0; i < trail->count && offset < end + SLACK && bases->count < most; i++) {
		const struct ck_chunk *chunk = trail->chunks[i];

		offset += chunk->place.size;
		if (offset + SLACK <= start)
			continue;
		if (!is_full(chooser->resolver, chunk)) {
			add(bases, chunk);
		} else if (chunk->depth <= DEPTH_MAX) {
			add_ancestors(chooser->resolver, bases, chunk, false);
			bases->anchor = true;
		}
	}
}

/*
 * The old chunks may be longer in all, as when a hash table grows and each half of it takes every
 * other record, so places are matched in proportion.
 */
static void match_stretch(const struct chooser *chooser, const struct ck_chunk *const *run,
			  size_t count, struct ck_bases *chosen)
{
	uint32_t first = run[0]->similar[CK_HEAD], last = run[count - 1]->similar[CK_TAIL];
	struct trail ahead = {0}, behind = {0};
	uint64_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += run[i]->place.size;
	bool is_closed = follow(chooser, CK_HEAD, first, last, 4 * size + CK_CHUNK_MAX, &ahead);
	if (!is_closed)
		follow(chooser, CK_TAIL, last, 0, 2 * size, &behind);

	for (uint64_t i = 0, start = 0; i < count; start += run[i++]->place.size) {
		uint64_t end = start + run[i]->place.size;

		if (is_closed) {
			add_range(chooser, &ahead, start * ahead.size / size,
				  end * ahead.size / size, CK_BASES_MAX, &chosen[i]);
			continue;
		}
		if (start < GUESS_REACH)
			add_range(chooser, &ahead, start, 2 * end,
				  behind.count ? CK_BASES_MAX / 2 : CK_BASES_MAX, &chosen[i]);
		if (size - end < GUESS_REACH)
			add_range(chooser, &behind, size - end, 2 * (size - start), CK_BASES_MAX,
				  &chosen[i]);
	}
}

static bool is_snug(const struct ck_chunk *chunk, const struct ck_bases *bases)
{
	const struct ck_chunk *base = &bases->chunks[0];

	return (bases->count == 1 &&
		memcmp(base->similar, chunk->similar, sizeof(chunk->similar)) == 0 &&
		base->place.size + base->place.size / 8 >= chunk->place.size);
}

static bool is_unsure(const struct ck_chunk *chunk, const struct ck_bases *bases)
{
	return bases->count && !bases->anchor && !is_snug(chunk, bases);
}

/* Records that moved in from elsewhere bring no cut along, but came from near a neighbour's. */
static void borrow(const struct ck_bases *neighbour, struct ck_bases *bases)
{
	for (size_t i = 0; i < neighbour->count; i++)
		add(bases, &neighbour->chunks[i]);
}

void ck_delta_choose(ck_index *index, ck_resolver *resolver, const struct ck_chunk *const *run,
		     size_t count, struct ck_bases *chosen)
{
	struct chooser chooser = {index, resolver};

	for (size_t start = 0, i = 0; i < count; i++) {
		chosen[i].count = 0;
		chosen[i].anchor = false;
		if (i + 1 < count && run[i + 1]->similar[CK_HEAD] == run[i]->similar[CK_TAIL] &&
		    !chunk_at(&chooser, CK_TAIL, run[i]->similar[CK_TAIL]))
			continue;
		match_stretch(&chooser, run + start, i + 1 - start, chosen + start);
		start = i + 1;
	}
	for (size_t i = 0; i + 1 < count; i++) {
		if (!is_unsure(run[i], &chosen[i]) || !is_unsure(run[i + 1], &chosen[i + 1]))
			continue;

		struct ck_bases own = chosen[i];
		borrow(&chosen[i + 1], &chosen[i]);
		borrow(&own, &chosen[i + 1]);
	}
}

void ck_delta_adopt(struct ck_chunk *chunk, const struct ck_bases *bases)
{
	chunk->base_count = bases->count;
	chunk->anchor = bases->anchor;
	for (size_t i = 0; i < bases->count; i++) {
		chunk->bases[i] = bases->chunks[i].id;
		chunk->depth = MAX(chunk->depth, bases->chunks[i].depth + 1);
	}
}
