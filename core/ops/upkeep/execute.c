/*
 * A plan runs in two passes over its groups.
 *
 * The first stores deltas whole. That only adds packs, so it is always safe, and since the
 * shallowest copy counts, it leaves those deltas and their bases unneeded.
 *
 * The second copies what is marked out of each pack, and retires the pack in the commit that adds
 * the copies. Each attempt at that commit first marks what its parent made live, and spares a pack
 * that is held, or in which something is now marked that was not copied.
 */
#include "core/ops/upkeep/execute.h"

#include "core/data/commit.h"
#include "core/ops/upkeep/plan.h"
#include "core/ops/upkeep/rewrite.h"

/* Each further try takes another compaction that overtook this one. */
#define TRIES_MAX 16

struct run {
	ck_repo *repo;
	ck_survey *survey;
	const struct ck_plan *plan;
	const struct ck_compact_options *options;
	struct ck_compact_report *report;
};

struct source {
	struct ck_pack pack;
	GArray *left; /* the chunks that were not rewritten */
};

typedef struct {
	const struct run *run;
	bool retires;
	ck_rewrite *rewrite;
	GArray *sources;
	struct ck_compact_report outcome; /* of the last attempt */
} ck_swap;

static void clear_source(void *source)
{
	g_array_unref(((struct source *)source)->left);
}

static void clear_swap(ck_swap *swap)
{
	ck_rewrite_free(swap->rewrite);
	g_array_unref(swap->sources);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ck_swap, clear_swap)

static GArray *held_packs(ck_log *log)
{
	CK_STATE(state, log);
	return ck_state_held_packs(state);
}

/* A commit also carries the holds of this process's own unfinished writes. */
static GArray *packs_held_after(ck_log *log, const struct ck_commit *commit)
{
	GArray *held = held_packs(log);

	for (size_t i = 0; i < commit->holds->len; i++) {
		const struct ck_hold *hold = commit->holds->pdata[i];

		g_array_append_vals(held, hold->packs->data, hold->packs->len);
	}
	ck_pack_ids_tidy(held);
	return held;
}

static bool is_free(ck_log *log, GArray *held, const struct ck_pack_id *id, struct ck_pack *pack)
{
	return ck_log_find_pack(log, id, pack) && !pack->retired_at &&
	       !ck_pack_ids_contain(held, id);
}

static bool takes(const ck_swap *swap, ck_resolver *resolver, const struct ck_chunk *copy)
{
	const struct run *run = swap->run;

	ck_resolver_shed(resolver);
	if (swap->retires)
		return ck_survey_marks(run->survey, copy) & CK_MARK_KEPT;
	return ck_plan_flattens(run->plan, run->survey, resolver, copy);
}

static void rewrite_group(ck_swap *swap, const GArray *group)
{
	const struct ck_data *data = &swap->run->repo->data;
	g_autoptr(ck_resolver) resolver = ck_resolver_new(data->index, data->log, CK_LIVE_PACKS);
	g_autoptr(GArray) held = held_packs(data->log);

	for (size_t i = 0; i < group->len; i++) {
		struct source source = {0};
		const struct ck_pack_id *id = &g_array_index(group, struct ck_pack_id, i);

		if (!is_free(data->log, held, id, &source.pack) ||
		    !(source.left = ck_index_pack_chunks(data->index, id)))
			continue;

		size_t left = 0;
		for (size_t j = 0; j < source.left->len; j++) {
			struct ck_chunk copy = g_array_index(source.left, struct ck_chunk, j);

			if (takes(swap, resolver, &copy))
				ck_rewrite_add(swap->rewrite, source.pack.kind, &copy);
			else
				g_array_index(source.left, struct ck_chunk, left++) = copy;
		}
		swap->outcome.packs_read += left < source.left->len;
		g_array_set_size(source.left, left);
		g_array_append_val(swap->sources, source);
	}
}

static bool was_revived(ck_survey *survey, const struct source *source)
{
	for (size_t i = 0; i < source->left->len; i++)
		if (ck_survey_marks(survey, &g_array_index(source->left, struct ck_chunk, i)) &
		    CK_MARK_KEPT)
			return true;
	return false;
}

static bool retire_sources(ck_swap *swap, const struct ck_head *head, struct ck_commit *commit,
			   GError **error)
{
	const struct run *run = swap->run;
	ck_log *log = run->repo->data.log;
	g_autoptr(GArray) held = packs_held_after(log, commit);
	unsigned losses = ck_kv_losses(run->repo->kv);

	if (!ck_survey_extend(run->survey, head, error))
		return false;
	swap->outcome.packs_retired = swap->outcome.bytes_retired = 0;
	for (size_t i = 0; i < swap->sources->len; i++) {
		const struct source *source = &g_array_index(swap->sources, struct source, i);
		struct ck_pack pack;

		if (!is_free(log, held, &source->pack.id, &pack) ||
		    was_revived(run->survey, source))
			continue;
		g_array_append_val(commit->retired, pack.id);
		swap->outcome.packs_retired++;
		swap->outcome.bytes_retired += pack.size;
	}
	return losses == ck_kv_losses(run->repo->kv) ||
	       ck_fail(error, EAGAIN, "the marks were lost");
}

static bool build(void *context, const struct ck_head *head, struct ck_commit *commit,
		  GError **error)
{
	ck_swap *swap = context;
	size_t others = commit->added->len;

	if (!ck_rewrite_load(swap->rewrite, commit, error) ||
	    (swap->retires && !retire_sources(swap, head, commit, error)))
		return false;
	swap->outcome.packs_written = commit->added->len - others;
	swap->outcome.bytes_written = 0;
	for (size_t i = others; i < commit->added->len; i++)
		swap->outcome.bytes_written += g_array_index(commit->added, struct ck_pack, i).size;
	return swap->outcome.packs_written || commit->retired->len ||
	       ck_fail(error, EALREADY, "nothing to do");
}

/* Long marking is done out here, since this process's own writers wait while `build` runs. */
static bool commit_swap(ck_swap *swap, GError **error)
{
	const struct run *run = swap->run;
	struct ck_proposal proposal = {.build = build, .context = swap};

	for (unsigned tries = 1;; tries++) {
		g_autoptr(GError) failure = NULL;

		if (swap->retires && (!ck_log_refresh(run->repo->data.log, 0, error) ||
				      !ck_survey_update(run->survey, error)))
			return false;
		if (ck_writer_commit(run->repo->writer, &proposal, &failure) ||
		    ck_error_is(failure, EALREADY))
			return true;
		if (!ck_error_is(failure, EAGAIN) || tries == TRIES_MAX)
			return ck_fail_with(error, failure);
	}
}

static bool try_group(const struct run *run, const GArray *group, bool retires, GError **error)
{
	enum ck_rewrite_mode mode = retires ? CK_REWRITE_COPY : CK_REWRITE_FLATTEN;
	g_auto(ck_swap) swap = {
		.run = run,
		.retires = retires,
		.rewrite = ck_rewrite_new(run->repo, mode, run->options->tasks,
					  run->options->progress),
		.sources = g_array_new(false, false, sizeof(struct source)),
	};

	g_array_set_clear_func(swap.sources, clear_source);
	if (!ck_survey_update(run->survey, error))
		return false;
	rewrite_group(&swap, group);
	if (!ck_rewrite_finish(swap.rewrite, error) || !commit_swap(&swap, error))
		return false;
	if (swap.outcome.packs_retired)
		ck_survey_note_retirement(run->survey);

	struct ck_compact_report *report = run->report;
	report->packs_read += swap.outcome.packs_read;
	report->bytes_read += ck_rewrite_counters(swap.rewrite).bytes_read;
	report->packs_written += swap.outcome.packs_written;
	report->bytes_written += swap.outcome.bytes_written;
	report->packs_retired += swap.outcome.packs_retired;
	report->bytes_retired += swap.outcome.bytes_retired;
	return true;
}

static bool run_group(const struct run *run, const GArray *group, bool retires, GError **error)
{
	ck_log *log = run->repo->data.log;

	for (unsigned tries = 1;; tries++) {
		uint64_t version = ck_log_head(log).pack_version;
		g_autoptr(GError) failure = NULL;

		if (try_group(run, group, retires, &failure))
			return true;
		/* Another compaction, or a fold, may have taken packs from under this one. */
		bool was_gone = ck_error_is(failure, ENOENT) || ck_error_is(failure, EBADMSG);
		if (was_gone && !ck_log_recheck(log, error))
			return false;
		if (was_gone && version == ck_log_head(log).pack_version)
			return ck_fail(error, EBADMSG,
				       "%s; run `ckptfs verify --read-data --repair`",
				       failure->message);
		if ((!was_gone && !ck_error_is(failure, ESTALE)) || tries == TRIES_MAX)
			return ck_fail_with(error, failure);
	}
}

static bool run_pass(const struct run *run, bool retires, GError **error)
{
	for (size_t i = 0; i < run->plan->groups->len; i++)
		if (!run_group(run, run->plan->groups->pdata[i], retires, error))
			return false;
	return true;
}

static bool finish(void *context, const struct ck_head *head, struct ck_commit *commit,
		   GError **error)
{
	commit->finished_plan = ((const struct run *)context)->plan->id;
	return true;
}

bool ck_plan_execute(ck_repo *repo, ck_survey *survey, const struct ck_plan *plan,
		     const struct ck_compact_options *options, struct ck_compact_report *report,
		     GError **error)
{
	struct run run = {repo, survey, plan, options, report};
	uint64_t written = report->packs_written;

	ck_survey_cover_all_packs(survey);
	if (!run_pass(&run, false, error))
		return false;
	if (report->packs_written != written)
		ck_survey_reset(survey);
	if (!run_pass(&run, true, error) ||
	    !ck_writer_commit(repo->writer, &(struct ck_proposal){.build = finish, .context = &run},
			      error))
		return false;
	/* The copies just made have no marks, which a later plan would take for their death. */
	ck_survey_reset(survey);
	report->plans_executed++;
	return true;
}
