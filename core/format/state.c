#include "core/format/state.h"

#define WRITERS_KEPT 256
#define FINISHED_PLANS_KEPT 8
#define PLANS_MAX 65536

struct listed_pack {
	struct ck_pack pack;
	GList link;
};

struct ck_state *ck_state_new(void)
{
	struct ck_state *state = g_new0(struct ck_state, 1);

	state->packs = g_hash_table_new_full(ck_id_hash, ck_pack_id_equal, g_free, NULL);
	state->holds = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, ck_hold_free);
	state->plans = g_ptr_array_new_with_free_func((GDestroyNotify)ck_plan_free);
	state->writers = g_array_new(false, false, sizeof(struct ck_last_commit));
	return state;
}

void ck_state_free(struct ck_state *state)
{
	if (!state)
		return;
	g_hash_table_unref(state->packs);
	g_hash_table_unref(state->holds);
	g_ptr_array_unref(state->plans);
	g_array_unref(state->writers);
	g_free(state);
}

const struct ck_pack *ck_state_pack(const struct ck_state *state, const struct ck_pack_id *id)
{
	return g_hash_table_lookup(state->packs, id);
}

bool ck_state_pack_is_live(const struct ck_state *state, const struct ck_pack_id *id)
{
	const struct ck_pack *pack = ck_state_pack(state, id);

	return pack && !pack->retired_at;
}

GArray *ck_state_list_packs(const struct ck_state *state)
{
	GArray *packs = g_array_sized_new(false, false, sizeof(struct ck_pack),
					  g_hash_table_size(state->packs));

	for (const GList *each = state->pack_order.head; each; each = each->next)
		g_array_append_vals(packs, each->data, 1);
	return packs;
}

struct ck_hold *ck_state_hold(const struct ck_state *state, uint64_t id)
{
	return g_hash_table_lookup(state->holds, &id);
}

static int compare_holds(const void *left, const void *right)
{
	const struct ck_hold *const *a = left, *const *b = right;

	return ((*a)->id > (*b)->id) - ((*a)->id < (*b)->id);
}

GPtrArray *ck_state_list_holds(const struct ck_state *state)
{
	GPtrArray *holds = g_ptr_array_new();
	GHashTableIter each;

	g_hash_table_iter_init(&each, state->holds);
	for (void *hold; g_hash_table_iter_next(&each, NULL, &hold);)
		g_ptr_array_add(holds, hold);
	g_ptr_array_sort(holds, compare_holds);
	return holds;
}

GArray *ck_state_held_packs(const struct ck_state *state)
{
	g_autoptr(GPtrArray) holds = ck_state_list_holds(state);
	GArray *held = ck_pack_ids_new();

	for (size_t i = 0; i < holds->len; i++) {
		const struct ck_hold *hold = holds->pdata[i];

		g_array_append_vals(held, hold->packs->data, hold->packs->len);
	}
	ck_pack_ids_tidy(held);
	return held;
}

uint64_t ck_state_last_commit(const struct ck_state *state, uint64_t writer)
{
	for (size_t i = state->writers->len; i-- > 0;) {
		const struct ck_last_commit *last =
			&g_array_index(state->writers, struct ck_last_commit, i);

		if (last->writer == writer)
			return last->seq;
	}
	return 0;
}

static void note_writer(struct ck_state *state, uint64_t writer)
{
	GArray *writers = state->writers;

	for (size_t i = writers->len; i-- > 0;)
		if (g_array_index(writers, struct ck_last_commit, i).writer == writer)
			g_array_remove_index(writers, i);
	g_array_append_vals(writers, &(struct ck_last_commit){writer, state->seq}, 1);
	if (writers->len > WRITERS_KEPT) {
		state->writers_horizon = g_array_index(writers, struct ck_last_commit, 0).seq;
		g_array_remove_index(writers, 0);
	}
}

static void remove_pack(struct ck_state *state, const struct ck_pack_id *id)
{
	struct listed_pack *listed = g_hash_table_lookup(state->packs, id);

	if (!listed)
		return;
	g_queue_unlink(&state->pack_order, &listed->link);
	g_hash_table_remove(state->packs, id);
}

static void add_pack(struct ck_state *state, const struct ck_pack *pack)
{
	struct listed_pack *listed = g_new(struct listed_pack, 1);

	*listed = (struct listed_pack){*pack, {.data = listed}};
	remove_pack(state, &pack->id);
	g_hash_table_add(state->packs, listed);
	g_queue_push_tail_link(&state->pack_order, &listed->link);
}

static void apply_packs(struct ck_state *state, const struct ck_commit *commit)
{
	for (size_t i = 0; i < commit->added->len; i++) {
		const struct ck_pack *pack = &g_array_index(commit->added, struct ck_pack, i);

		add_pack(state, pack);
		state->inline_bytes += pack->commit ? pack->size : 0;
	}
	for (size_t i = 0; i < commit->retired->len; i++) {
		struct ck_pack *pack = g_hash_table_lookup(
			state->packs, &g_array_index(commit->retired, struct ck_pack_id, i));

		/* An inline pack has no object to delete: it goes when the log is trimmed. */
		if (pack && pack->commit)
			remove_pack(state, &pack->id);
		else if (pack && !pack->retired_at)
			pack->retired_at = MAX(commit->time, 1);
	}
	for (size_t i = 0; i < commit->deleted->len; i++) {
		const struct ck_pack_id *id = &g_array_index(commit->deleted, struct ck_pack_id, i);

		if (!ck_state_pack_is_live(state, id))
			remove_pack(state, id);
	}
}

/* A hold on an inline pack follows its chunks into the packs that a fold made. */
static void move_hold(void *id, void *value, void *context)
{
	struct ck_hold *hold = value;
	const struct ck_commit *fold = context;
	bool moved = false;

	for (size_t i = 0; i < fold->retired->len && !moved; i++)
		moved = ck_pack_ids_contain(hold->packs,
					    &g_array_index(fold->retired, struct ck_pack_id, i));
	for (size_t i = 0; moved && i < fold->added->len; i++)
		g_array_append_val(hold->packs, g_array_index(fold->added, struct ck_pack, i).id);
	ck_pack_ids_tidy(hold->packs);
}

static void renew_holds(struct ck_state *state, const GPtrArray *renewals)
{
	for (size_t i = 0; i < renewals->len; i++) {
		const struct ck_hold *renewal = renewals->pdata[i];
		struct ck_hold *hold = ck_state_hold(state, renewal->id);

		if (!hold) {
			hold = ck_hold_new(renewal->id);
			g_hash_table_insert(state->holds, &hold->id, hold);
		}
		hold->renewed_at = renewal->renewed_at;
		g_array_append_vals(hold->packs, renewal->packs->data, renewal->packs->len);
		ck_pack_ids_tidy(hold->packs);
	}
}

static void finish_plan(struct ck_state *state, uint64_t id)
{
	size_t finished = 0;

	for (size_t i = state->plans->len; i-- > 0;) {
		struct ck_plan *plan = state->plans->pdata[i];

		if (plan->id == id && !plan->finished_at) {
			plan->finished_at = MAX(state->time, 1);
			g_ptr_array_set_size(plan->groups, 0);
		}
		if (plan->finished_at && ++finished > FINISHED_PLANS_KEPT)
			g_ptr_array_remove_index(state->plans, i);
	}
}

void ck_state_apply(struct ck_state *state, const struct ck_commit *commit,
		    const struct ck_id *hash)
{
	state->seq++;
	state->hash = *hash;
	state->root = commit->root;
	state->time = commit->time;
	state->barrier = MAX(state->barrier, commit->barrier);
	note_writer(state, commit->writer);
	apply_packs(state, commit);

	renew_holds(state, commit->holds);
	for (size_t i = 0; i < commit->released->len; i++)
		g_hash_table_remove(state->holds, &g_array_index(commit->released, uint64_t, i));
	if (commit->fold) {
		g_hash_table_foreach(state->holds, move_hold, (void *)commit);
		state->fold_seq = state->seq;
		state->inline_bytes = 0;
	}

	if (commit->plan)
		g_ptr_array_add(state->plans, ck_plan_copy(commit->plan));
	if (commit->finished_plan)
		finish_plan(state, commit->finished_plan);
	if (commit->survey_time) {
		state->survey_time = commit->survey_time;
		state->activity = (struct ck_activity){0};
	}
	state->activity.checkpoints += commit->activity.checkpoints;
	state->activity.deleted_bytes += commit->activity.deleted_bytes;
	state->activity.work_time += commit->activity.work_time;
}

GBytes *ck_state_encode(const struct ck_state *state)
{
	g_autoptr(GPtrArray) holds = ck_state_list_holds(state);
	GByteArray *out = g_byte_array_new();

	ck_wire_put_number(out, state->seq);
	ck_wire_put(out, &state->hash, sizeof(state->hash));
	ck_wire_put(out, &state->root, sizeof(state->root));
	ck_wire_put_number(out, state->time);
	ck_wire_put_number(out, state->pack_order.length);
	for (const GList *each = state->pack_order.head; each; each = each->next)
		ck_pack_encode(out, each->data);
	ck_holds_encode(out, holds);
	ck_wire_put_number(out, state->plans->len);
	for (size_t i = 0; i < state->plans->len; i++)
		ck_plan_encode(out, state->plans->pdata[i]);
	ck_wire_put_number(out, state->barrier);
	ck_wire_put_number(out, state->writers->len);
	for (size_t i = 0; i < state->writers->len; i++) {
		ck_wire_put_u64(out,
				g_array_index(state->writers, struct ck_last_commit, i).writer);
		ck_wire_put_number(out,
				   g_array_index(state->writers, struct ck_last_commit, i).seq);
	}
	ck_wire_put_number(out, state->writers_horizon);
	ck_wire_put_number(out, state->fold_seq);
	ck_wire_put_number(out, state->inline_bytes);
	ck_activity_encode(out, &state->activity);
	ck_wire_put_number(out, state->survey_time);
	return g_byte_array_free_to_bytes(out);
}

struct ck_state *ck_state_decode(struct ck_span record, GError **error)
{
	g_autoptr(ck_state) state = ck_state_new();
	g_autoptr(GPtrArray) holds = g_ptr_array_new_with_free_func(ck_hold_free);
	struct ck_wire in = {.rest = record};

	state->seq = ck_wire_get_number(&in, INT64_MAX);
	ck_wire_get(&in, &state->hash, sizeof(state->hash));
	ck_wire_get(&in, &state->root, sizeof(state->root));
	state->time = ck_wire_get_time(&in);
	for (size_t left = ck_wire_get_count(&in, sizeof(struct ck_pack_id)); left; left--) {
		struct ck_pack pack = ck_pack_decode(&in);

		add_pack(state, &pack);
	}
	ck_holds_decode(&in, holds);
	renew_holds(state, holds);
	for (size_t left = ck_wire_get_number(&in, PLANS_MAX); left && !in.failed; left--)
		g_ptr_array_add(state->plans, ck_plan_decode(&in));
	state->barrier = ck_wire_get_number(&in, CK_BIRTH_MAX);
	for (size_t left = ck_wire_get_number(&in, WRITERS_KEPT); left; left--) {
		struct ck_last_commit last = {.writer = ck_wire_get_u64(&in)};

		last.seq = ck_wire_get_number(&in, state->seq);
		g_array_append_val(state->writers, last);
	}
	state->writers_horizon = ck_wire_get_number(&in, state->seq);
	state->fold_seq = ck_wire_get_number(&in, state->seq);
	state->inline_bytes = ck_wire_get_number(&in, UINT64_MAX);
	state->activity = ck_activity_decode(&in);
	state->survey_time = ck_wire_get_time(&in);
	return ck_wire_finish(&in, error) ? g_steal_pointer(&state) : NULL;
}
