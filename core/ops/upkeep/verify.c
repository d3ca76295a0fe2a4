#include "core/ops/verify.h"

#include "core/data/commit.h"
#include "core/ops/upkeep/rewrite.h"
#include "core/ops/upkeep/trace.h"
#include "core/util/clock.h"
#include "core/util/random.h"

/* Compaction beside a check makes packs vanish, which looks like damage until it is redone. */
#define CHECKS_MAX 8
/* Healing a directory or a list shows what lies beneath it. */
#define HEALING_ROUNDS_MAX 16

struct check {
	ck_repo *repo;
	const struct ck_verify_options *options;
	struct ck_verify_report *report;
	GHashTable *flaws;
};

static GArray *list_live_packs(ck_log *log, GArray *only)
{
	CK_STATE(state, log);
	GArray *packs = ck_state_list_packs(state);
	size_t kept = 0;

	for (size_t i = 0; i < packs->len; i++) {
		struct ck_pack pack = g_array_index(packs, struct ck_pack, i);

		if (!pack.retired_at && (!only || ck_pack_ids_contain(only, &pack.id)))
			g_array_index(packs, struct ck_pack, kept++) = pack;
	}
	return g_array_set_size(packs, kept);
}

static void report_flaw(void *key, void *flaw, void *damages)
{
	struct ck_damage damage = {.problem = g_strdup(((struct ck_flaw *)flaw)->problem)};

	g_ptr_array_add(damages, g_memdup2(&damage, sizeof(damage)));
}

static bool check_once(const struct check *check, GError **error)
{
	ck_repo *repo = check->repo;
	struct ck_verify_report *report = check->report;
	struct ck_head head = ck_log_head(repo->data.log);
	g_autoptr(GArray) needed = *check->options->path ? ck_pack_ids_new() : NULL;
	struct ck_trace trace = {.flaws = check->flaws, .damage = report->damage};

	g_hash_table_remove_all(check->flaws);
	g_ptr_array_set_size(report->damage, 0);
	if (!ck_index_sync(repo->data.index, CK_KIND_DATA, error) ||
	    (needed &&
	     !ck_trace(repo, &head.root, check->options,
		       &(struct ck_trace){.flaws = check->flaws, .packs = needed}, error)))
		return false;

	g_autoptr(GArray) packs = list_live_packs(repo->data.log, needed);
	if (!ck_inspect_packs(repo, packs, check->options, check->flaws, report, error))
		return false;
	g_hash_table_foreach(check->flaws, report_flaw, report->damage);
	if (!ck_trace(repo, &head.root, check->options, &trace, error))
		return false;
	report->checkpoints = trace.checkpoints;
	report->files = trace.files;
	return true;
}

/* Changes when a pack leaves the log, but not for one that is added. */
static uint64_t removals(ck_log *log)
{
	uint64_t epoch = ck_log_head(log).epoch;

	CK_STATE(state, log);
	return epoch + state->fold_seq;
}

static bool check_settled(const struct check *check, GError **error)
{
	ck_log *log = check->repo->data.log;

	for (unsigned round = 0; round < CHECKS_MAX; round++) {
		uint64_t before = removals(log);

		if (!check_once(check, error))
			return false;
		if (!check->report->damage->len)
			return true;
		if (!ck_log_recheck(log, error))
			return false;
		if (removals(log) == before)
			return true;
	}
	return ck_fail(error, EBUSY,
		       "compaction keeps moving packs during the check; pause it and try again");
}

struct repair {
	ck_log *log;
	ck_rewrite *rewrite;
	GArray *retired;
	GArray *unread; /* retired packs whose contents this host does not know */
};

static bool holds_any(const struct ck_state *state, const struct ck_hold *hold, const GArray *packs)
{
	for (size_t i = 0; i < packs->len; i++) {
		const struct ck_pack_id *id = &g_array_index(packs, struct ck_pack_id, i);

		if (ck_state_pack_is_live(state, id) && ck_pack_ids_contain(hold->packs, id))
			return true;
	}
	return false;
}

/* A writer no longer checks what it has under a hold, so only the hold's end can warn it. */
static void break_holds(const struct repair *repair, struct ck_commit *commit)
{
	CK_STATE(state, repair->log);
	g_autoptr(GPtrArray) holds = ck_state_list_holds(state);

	for (size_t i = 0; i < holds->len; i++) {
		const struct ck_hold *hold = holds->pdata[i];

		if (holds_any(state, hold, repair->retired))
			g_array_append_val(commit->released, hold->id);
	}
}

static bool build_repair(void *context, const struct ck_head *head, struct ck_commit *commit,
			 GError **error)
{
	const struct repair *repair = context;

	g_array_append_vals(commit->retired, repair->retired->data, repair->retired->len);
	break_holds(repair, commit);
	if (repair->unread->len) {
		struct ck_hold *hold = ck_hold_new(ck_random_u64());

		hold->renewed_at = commit->time;
		g_array_append_vals(hold->packs, repair->unread->data, repair->unread->len);
		g_ptr_array_add(commit->holds, hold);
	}
	return ck_rewrite_load(repair->rewrite, commit, error);
}

static bool commit_repair(const struct check *check, struct repair repair, GError **error)
{
	if (!ck_rewrite_finish(repair.rewrite, error))
		return false;

	uint64_t healed = ck_rewrite_counters(repair.rewrite).healed;
	check->report->chunks_healed += healed;
	check->report->packs_retired += repair.retired->len;
	return (!healed && !repair.retired->len) ||
	       ck_writer_commit(check->repo->writer,
				&(struct ck_proposal){.build = build_repair, .context = &repair},
				error);
}

static bool reaches_a_path(const GPtrArray *damages)
{
	for (size_t i = 0; i < damages->len; i++)
		if (((struct ck_damage *)damages->pdata[i])->path)
			return true;
	return false;
}

/* Retiring a flawed pack takes its lost chunks out of the index, so the next save stores them. */
static bool replace_flawed_packs(const struct check *check, GError **error)
{
	ck_repo *repo = check->repo;
	g_autoptr(ck_rewrite) rewrite =
		ck_rewrite_new(repo, CK_REWRITE_SALVAGE, 0, check->options->progress);
	g_autoptr(GArray) retired = ck_pack_ids_new();
	g_autoptr(GArray) unread = ck_pack_ids_new();
	bool may_be_needed = *check->options->path || reaches_a_path(check->report->damage);
	GHashTableIter each;

	g_hash_table_iter_init(&each, check->flaws);
	for (struct ck_flaw *flaw; g_hash_table_iter_next(&each, (void **)&flaw, NULL);) {
		g_autoptr(GArray) chunks = ck_index_pack_chunks(repo->data.index, &flaw->pack.id);

		/* Another host may have its trailer: a hold gives that one time to heal it. */
		if (!chunks && may_be_needed)
			g_array_append_val(unread, flaw->pack.id);
		for (size_t i = 0; chunks && i < chunks->len; i++)
			ck_rewrite_add(rewrite, flaw->pack.kind,
				       &g_array_index(chunks, struct ck_chunk, i));
		g_array_append_val(retired, flaw->pack.id);
	}
	return commit_repair(check, (struct repair){repo->data.log, rewrite, retired, unread},
			     error);
}

/* Stores again the chunks that files need, and that have lost their pack or a base. */
static bool heal_lost_chunks(const struct check *check, GError **error)
{
	ck_repo *repo = check->repo;
	struct ck_head head = ck_log_head(repo->data.log);
	g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(struct ck_chunk));
	g_autoptr(GArray) data = g_array_new(false, false, sizeof(struct ck_chunk));
	struct ck_trace trace = {.flaws = check->flaws,
				 .lost = {[CK_KIND_TREE] = nodes, [CK_KIND_DATA] = data}};
	if (!ck_trace(repo, &head.root, check->options, &trace, error))
		return false;

	g_autoptr(ck_rewrite) rewrite =
		ck_rewrite_new(repo, CK_REWRITE_HEAL, 0, check->options->progress);
	g_autoptr(GArray) none = ck_pack_ids_new();
	for (enum ck_kind kind = 0; kind < CK_KINDS; kind++)
		for (size_t i = 0; i < trace.lost[kind]->len; i++)
			ck_rewrite_add(rewrite, kind,
				       &g_array_index(trace.lost[kind], struct ck_chunk, i));
	return commit_repair(check, (struct repair){repo->data.log, rewrite, none, none}, error);
}

static bool repair(const struct check *check, GError **error)
{
	if (!replace_flawed_packs(check, error))
		return false;
	for (unsigned round = 0; round < HEALING_ROUNDS_MAX; round++) {
		uint64_t healed = check->report->chunks_healed;

		if (!heal_lost_chunks(check, error))
			return false;
		if (healed == check->report->chunks_healed)
			break;
	}
	return check_settled(check, error);
}

/* The log is sound if a host that knows nothing can read it to its end. */
static bool check_log(const struct check *check, GError **error)
{
	const struct ck_data *data = &check->repo->data;
	ck_log *fresh =
		ck_log_open(data->store, &data->identity, data->requests, (const char *[]){NULL});
	g_autoptr(GError) failure = NULL;
	bool is_sound = ck_log_audit(fresh, &failure);

	ck_log_free(fresh);
	if (!is_sound && !ck_error_is(failure, EBADMSG))
		return ck_fail_with(error, failure);
	if (!is_sound)
		g_ptr_array_add(
			check->report->damage,
			g_memdup2(&(struct ck_damage){.problem = g_strdup(failure->message)},
				  sizeof(struct ck_damage)));
	return true;
}

bool ck_verify(ck_repo *repo, const struct ck_verify_options *options,
	       struct ck_verify_report *report, GError **error)
{
	g_autoptr(GHashTable) flaws = ck_flaws_new();
	g_autoptr(GPtrArray) damages = ck_damages_new();
	struct check check = {repo, options, report, flaws};

	*report = (struct ck_verify_report){.damage = damages};
	if (options->repair)
		ck_index_reset(repo->data.index);
	/* A new base lets other hosts start past a damaged commit or base. */
	bool checked = ck_log_audit(repo->data.log, error) && check_settled(&check, error) &&
		       (!options->repair || ((!damages->len || repair(&check, error)) &&
					     ck_writer_fold(repo->writer, CK_MINUTE, error))) &&
		       check_log(&check, error);
	report->damage = checked ? g_steal_pointer(&damages) : NULL;
	return checked;
}
