#include "core/data/delta.h"

#include "core/format/checksum.h"
#include "core/format/chunker.h"

#define SIZE_MIN (2 * CK_KIB)
#define DEPTH_MAX 8
/* Past this, a chain that returned to the anchor would have too few steps left to be worth it. */
#define ANCHOR_DEPTH_MAX 4
#define FAILURES_FORGIVEN 2
#define DOUBLINGS_MAX 5

bool ck_backoff_allows(struct ck_backoff *backoff)
{
	unsigned failures = backoff->failures;

	if (failures < FAILURES_FORGIVEN)
		return true;
	return ++backoff->skipped % (2U << MIN(failures - FAILURES_FORGIVEN, DOUBLINGS_MAX - 1)) ==
	       0;
}

void ck_backoff_report(struct ck_backoff *backoff, bool paid_off)
{
	if (paid_off)
		backoff->failures = 0;
	else
		backoff->failures++;
}

/*
 * The bytes before a cut are what made it one, so they last as long as the cut does, and so
 * mostly do those after it. A chunk whose middle has changed still has the keys of the old one.
 */
void ck_delta_set_keys(struct ck_chunk *chunk, struct ck_span plain)
{
	if (plain.size < SIZE_MIN)
		return;
	chunk->similar[0] = ck_checksum(plain.bytes, CK_CHUNKER_WINDOW);
	chunk->similar[1] =
		ck_checksum(plain.bytes + plain.size - CK_CHUNKER_WINDOW, CK_CHUNKER_WINDOW) >> 32;
}

static const struct ck_chunk *parent(ck_resolver *resolver, const struct ck_chunk *chunk,
				     size_t end)
{
	return ck_resolver_find(resolver, &chunk->bases[end ? chunk->base_count - 1 : 0]);
}

/*
 * A full chain goes on from an ancestor. Always returning to the root would repeat every change
 * since; returning to where the last full chain went on from repeats only one chain's worth.
 */
static const struct ck_chunk *ancestor(ck_resolver *resolver, const struct ck_chunk *chunk,
				       size_t end)
{
	while (chunk->depth && !chunk->anchor)
		chunk = parent(resolver, chunk, end);
	if (chunk->depth > ANCHOR_DEPTH_MAX)
		while (chunk->depth)
			chunk = parent(resolver, chunk, end);
	return chunk;
}

struct ck_bases ck_delta_choose(ck_index *index, ck_resolver *resolver,
				const struct ck_chunk *chunk)
{
	struct ck_bases bases;

	bases.count = 0;
	bases.anchor = false;
	for (size_t end = 0; end < G_N_ELEMENTS(chunk->similar); end++) {
		struct ck_id id;
		const struct ck_chunk *base = ck_index_similar(index, chunk->similar[end], &id)
						      ? ck_resolver_find(resolver, &id)
						      : NULL;

		if (base && base->depth >= DEPTH_MAX) {
			base = ancestor(resolver, base, end);
			bases.anchor = true;
		}
		if (base && !(bases.count && ck_id_equal(&bases.chunks[0].id, &base->id)))
			bases.chunks[bases.count++] = *base;
	}
	return bases;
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
