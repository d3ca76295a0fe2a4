/* Reports on what the store holds. */
#include "core/ops/compact.h"
#include "core/ops/upkeep/survey.h"

static bool has_live_pack(const struct ck_state *state, const GArray *group)
{
	for (size_t i = 0; i < group->len; i++)
		if (ck_state_pack_is_live(state, &g_array_index(group, struct ck_pack_id, i)))
			return true;
	return false;
}

GArray *ck_compact_plans(ck_repo *repo)
{
	GArray *statuses = g_array_new(false, false, sizeof(struct ck_plan_status));

	CK_STATE(state, repo->data.log);
	for (size_t i = 0; i < state->plans->len; i++) {
		const struct ck_plan *plan = state->plans->pdata[i];
		struct ck_plan_status status = {
			.id = plan->id,
			.scheduled_at = plan->scheduled_at,
			.finished_at = plan->finished_at,
			.groups = plan->group_count,
			.groups_done = plan->group_count,
			.packs = plan->pack_count,
			.bytes = plan->bytes,
			.gain = plan->gain,
		};

		for (size_t j = 0; j < plan->groups->len; j++)
			status.groups_done -= has_live_pack(state, plan->groups->pdata[j]);
		g_array_append_val(statuses, status);
	}
	return statuses;
}

uint64_t ck_space_used(ck_repo *repo)
{
	uint64_t used = 0;
	GHashTableIter each;

	CK_STATE(state, repo->data.log);
	g_hash_table_iter_init(&each, state->packs);
	for (struct ck_pack *pack; g_hash_table_iter_next(&each, (void **)&pack, NULL);)
		used += pack->size;
	return used;
}

static uint64_t unmarked_bytes(ck_repo *repo, ck_survey *survey, const struct ck_pack *pack)
{
	g_autoptr(GArray) chunks = ck_index_pack_chunks(repo->data.index, &pack->id);
	uint64_t bytes = 0;

	for (size_t i = 0; chunks && i < chunks->len; i++) {
		const struct ck_chunk *copy = &g_array_index(chunks, struct ck_chunk, i);

		bytes += ck_survey_marks(survey, copy) & CK_MARK_KEPT ? 0 : copy->stored_size;
	}
	/* The trailer goes with the chunks that it lists. */
	return bytes * pack->size / MAX(pack->trailer_offset, 1);
}

bool ck_space_measure(ck_repo *repo, struct ck_space *space, GError **error)
{
	g_autoptr(ck_survey) survey = ck_survey_new(repo, ck_compact_defaults().max_memory, NULL);
	g_autoptr(GArray) packs = NULL;
	g_autoptr(GArray) held = NULL;

	if (!ck_survey_update(survey, error))
		return false;
	{
		CK_STATE(state, repo->data.log);
		packs = ck_state_list_packs(state);
		held = ck_state_held_packs(state);
	}
	*space = (struct ck_space){.packs = packs->len};
	for (size_t i = 0; i < packs->len; i++) {
		const struct ck_pack *pack = &g_array_index(packs, struct ck_pack, i);
		uint64_t unneeded =
			pack->retired_at ? pack->size : unmarked_bytes(repo, survey, pack);

		space->live += pack->size - unneeded;
		if (pack->retired_at)
			space->retired += unneeded;
		else if (ck_pack_ids_contain(held, &pack->id))
			space->held += unneeded;
		else
			space->dead += unneeded;
	}
	space->trash = MIN(space->live, ck_survey_trash_bytes(survey));
	space->live -= space->trash;
	return true;
}
