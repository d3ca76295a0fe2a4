#include "core/ops/upkeep/plan.h"

#define SMALL_PACK (CK_PACK_TARGET / 4)
/* A group is what one commit swaps, and so the most that a killed compaction has to redo. */
#define GROUP_OUTPUT (256 * CK_MIB)
#define GROUP_PACKS 4096
/* A plan must fit in a commit. The next one takes the rest. */
#define PLAN_PACKS (CK_COMMIT_MAX / 4 / sizeof(struct ck_pack_id))

const struct ck_appetite ck_appetite_modest = {
	.dead_percent = 40, .bases_percent = 30, .small_packs = 16};
const struct ck_appetite ck_appetite_thorough = {
	.dead_percent = 10, .bases_percent = 4, .small_packs = 2, .takes_inline = true};

/* Small packs are merged only with their like, as the outbox would part them again. */
enum family {
	FAMILY_TREE,
	FAMILY_WHOLE,
	FAMILY_DELTA,
	FAMILIES,
};

/* What would be left of a pack. */
struct fate {
	uint64_t copied;    /* stored bytes */
	uint64_t flattened; /* estimated */
};

struct candidate {
	struct ck_pack pack;
	enum family family;
	struct fate fates[2]; /* by whether the plan drops bases */
};

struct chain {
	uint64_t delta_bytes;
	uint64_t whole_size; /* of the chunk, if it compresses as its root did */
};

static struct chain follow_chain(ck_resolver *resolver, const struct ck_chunk *copy)
{
	struct chain chain = {.whole_size = copy->place.size};

	for (; copy && copy->base_count; copy = ck_resolver_find(resolver, &copy->bases[0]))
		chain.delta_bytes += copy->stored_size;
	if (copy)
		chain.whole_size = chain.whole_size * copy->stored_size / copy->place.size;
	return chain;
}

static bool rests_on_unused_base(ck_survey *survey, ck_resolver *resolver,
				 const struct ck_chunk *copy)
{
	for (size_t i = 0; i < copy->base_count; i++) {
		const struct ck_chunk *base = ck_resolver_find(resolver, &copy->bases[i]);

		if (base && !(ck_survey_marks(survey, base) & CK_MARK_USED))
			return true;
	}
	return false;
}

/*
 * Recovery reads the newest checkpoint, so its chains are cut once they add half again to what it
 * must fetch. Waiting that long keeps the rewriting within twice the bytes of the deltas.
 */
static bool flattens(bool drops_bases, ck_survey *survey, ck_resolver *resolver,
		     const struct ck_chunk *copy)
{
	uint8_t marks = ck_survey_marks(survey, copy);

	if (!copy->base_count || !(marks & CK_MARK_USED))
		return false;
	if (drops_bases && rests_on_unused_base(survey, resolver, copy))
		return true;
	if (!(marks & CK_MARK_NEWEST))
		return false;

	struct chain chain = follow_chain(resolver, copy);
	return 2 * chain.delta_bytes >= chain.whole_size;
}

bool ck_plan_flattens(const struct ck_plan *plan, ck_survey *survey, ck_resolver *resolver,
		      const struct ck_chunk *copy)
{
	return flattens(plan->drops_bases, survey, resolver, copy);
}

static void assess(ck_survey *survey, ck_resolver *resolver, const GArray *chunks,
		   struct candidate *candidate)
{
	for (size_t i = 0; i < chunks->len; i++) {
		const struct ck_chunk *copy = &g_array_index(chunks, struct ck_chunk, i);
		uint8_t marks = ck_survey_marks(survey, copy);

		ck_resolver_shed(resolver);
		if (copy->base_count)
			candidate->family = FAMILY_DELTA;
		for (size_t drops_bases = 0; drops_bases < 2; drops_bases++) {
			struct fate *fate = &candidate->fates[drops_bases];

			if (flattens(drops_bases, survey, resolver, copy))
				fate->flattened += MAX(follow_chain(resolver, copy).whole_size, 1);
			else if (marks & (drops_bases ? CK_MARK_USED : CK_MARK_KEPT))
				fate->copied += copy->stored_size;
		}
	}
}

static GArray *list_free_packs(ck_log *log)
{
	CK_STATE(state, log);
	g_autoptr(GArray) taken = ck_state_held_packs(state);
	GArray *packs = ck_state_list_packs(state);

	for (size_t i = 0; i < state->plans->len; i++) {
		const struct ck_plan *plan = state->plans->pdata[i];

		for (size_t j = 0; j < plan->groups->len; j++) {
			const GArray *group = plan->groups->pdata[j];

			g_array_append_vals(taken, group->data, group->len);
		}
	}
	ck_pack_ids_tidy(taken);

	size_t kept = 0;
	for (size_t i = 0; i < packs->len; i++) {
		struct ck_pack pack = g_array_index(packs, struct ck_pack, i);

		if (!pack.retired_at && !ck_pack_ids_contain(taken, &pack.id))
			g_array_index(packs, struct ck_pack, kept++) = pack;
	}
	return g_array_set_size(packs, kept);
}

static GArray *list_candidates(ck_repo *repo, ck_survey *survey)
{
	g_autoptr(GArray) packs = list_free_packs(repo->data.log);
	g_autoptr(ck_resolver) resolver =
		ck_resolver_new(repo->data.index, repo->data.log, CK_LIVE_PACKS);
	GArray *candidates = g_array_new(false, false, sizeof(struct candidate));

	for (size_t i = 0; i < packs->len; i++) {
		struct candidate candidate = {.pack = g_array_index(packs, struct ck_pack, i)};
		g_autoptr(GArray) chunks =
			ck_index_pack_chunks(repo->data.index, &candidate.pack.id);

		/* A pack whose trailer is damaged is left for a repair. */
		if (!chunks)
			continue;
		candidate.family = candidate.pack.kind == CK_KIND_TREE ? FAMILY_TREE : FAMILY_WHOLE;
		assess(survey, resolver, chunks, &candidate);
		g_array_append_val(candidates, candidate);
	}
	return candidates;
}

/* One base can carry several kept checkpoints, which would each cost as much without it. */
static bool should_drop_bases(const GArray *candidates, const struct ck_appetite *appetite)
{
	uint64_t keeping = 0, dropping = 0, written = 0;

	for (size_t i = 0; i < candidates->len; i++) {
		const struct fate *fates = g_array_index(candidates, struct candidate, i).fates;

		keeping += fates[false].copied + fates[false].flattened;
		dropping += fates[true].copied + fates[true].flattened;
		written += fates[true].flattened;
	}
	return keeping > dropping &&
	       (keeping - dropping) * 100 >= written * appetite->bases_percent;
}

static bool is_wasteful(const struct candidate *candidate, const struct fate *fate,
			const struct ck_appetite *appetite)
{
	uint64_t size = candidate->pack.trailer_offset;

	return fate->flattened || (size - fate->copied) * 100 >= size * appetite->dead_percent;
}

static bool is_small(const struct candidate *candidate)
{
	return candidate->pack.size < SMALL_PACK && !candidate->pack.commit;
}

static void add_to_plan(struct ck_plan *plan, const struct candidate *candidate,
			uint64_t *group_output, uint64_t *output)
{
	const struct fate *fate = &candidate->fates[plan->drops_bases];
	GArray *group = plan->groups->len ? plan->groups->pdata[plan->groups->len - 1] : NULL;

	if (!group || *group_output >= GROUP_OUTPUT || group->len == GROUP_PACKS) {
		group = ck_pack_ids_new();
		g_ptr_array_add(plan->groups, group);
		*group_output = 0;
	}
	g_array_append_val(group, candidate->pack.id);
	*group_output += fate->copied + fate->flattened;
	*output += fate->copied + fate->flattened;
	plan->pack_count++;
	plan->bytes += candidate->pack.size;
}

struct ck_plan *ck_plan_make(ck_repo *repo, ck_survey *survey, const struct ck_appetite *appetite)
{
	g_autoptr(GArray) candidates = list_candidates(repo, survey);
	g_autoptr(ck_plan) plan = ck_plan_new();
	const struct candidate *all = (struct candidate *)candidates->data;
	size_t small_count[FAMILIES] = {0};
	uint64_t output = 0, group_output = 0;

	plan->drops_bases = should_drop_bases(candidates, appetite);
	for (size_t i = 0; i < candidates->len; i++)
		small_count[all[i].family] += is_small(&all[i]);
	for (size_t i = 0; i < candidates->len && plan->pack_count < PLAN_PACKS; i++) {
		const struct fate *fate = &all[i].fates[plan->drops_bases];
		/* A fold takes care of inline packs, but only a plan flattens what they hold. */
		bool wanted = all[i].pack.commit && !appetite->takes_inline
				      ? fate->flattened
				      : is_wasteful(&all[i], fate, appetite);

		if (wanted ||
		    (is_small(&all[i]) && small_count[all[i].family] >= appetite->small_packs))
			add_to_plan(plan, &all[i], &group_output, &output);
	}
	plan->group_count = plan->groups->len;
	plan->gain = plan->bytes - MIN(plan->bytes, output);
	return plan->pack_count ? g_steal_pointer(&plan) : NULL;
}
