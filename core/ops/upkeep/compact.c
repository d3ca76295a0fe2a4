#include "core/ops/compact.h"

#include "core/data/commit.h"
#include "core/ops/upkeep/execute.h"
#include "core/ops/upkeep/plan.h"
#include "core/ops/upkeep/tidy.h"
#include "core/util/clock.h"

#define PENDING_PLANS_MAX 16
#define TRIM_AGE (10 * CK_SECOND)
#define DELETED_BYTES_DUE (256 * CK_MIB)
/* Writers spend at most this share of their time on surveys, but a few milliseconds are free. */
#define WORK_PER_SURVEY 20
#define FREE_SURVEY (10 * CK_MILLISECOND)
#define BYTES_PER_SURVEY_NANOSECOND 8 /* a guess, until one has been timed */

struct ck_compact_options ck_compact_defaults(void)
{
	return (struct ck_compact_options){
		.schedule = true,
		.execute = true,
		.max_memory = 100 * CK_MIB,
		.keep_deleted = CK_DAY,
		.grace = CK_HOUR,
		.keep_unfinished = CK_DAY,
	};
}

static GPtrArray *pending_plans(ck_log *log)
{
	GPtrArray *pending = g_ptr_array_new_with_free_func((GDestroyNotify)ck_plan_free);

	CK_STATE(state, log);
	for (size_t i = 0; i < state->plans->len; i++)
		if (!((struct ck_plan *)state->plans->pdata[i])->finished_at)
			g_ptr_array_add(pending, ck_plan_copy(state->plans->pdata[i]));
	return pending;
}

struct finding {
	struct ck_plan *plan; /* or NULL */
	uint64_t survey_time;
};

static bool record_finding(void *context, const struct ck_head *head, struct ck_commit *commit,
			   GError **error)
{
	const struct finding *finding = context;

	commit->survey_time = MAX(finding->survey_time, 1);
	if (finding->plan) {
		finding->plan->id = commit->seq;
		finding->plan->scheduled_at = commit->time;
		commit->plan = ck_plan_copy(finding->plan);
	}
	return true;
}

static bool look_for_plan(ck_repo *repo, ck_survey *survey, const struct ck_appetite *appetite,
			  struct finding *finding, GError **error)
{
	int64_t began = ck_clock_steady();

	if (!ck_survey_update(survey, error))
		return false;
	finding->plan = ck_plan_make(repo, survey, appetite);
	finding->survey_time = ck_clock_steady() - began;
	return true;
}

static bool commit_finding(ck_repo *repo, struct finding *finding, GError **error)
{
	return ck_writer_commit(repo->writer,
				&(struct ck_proposal){.build = record_finding, .context = finding},
				error);
}

static bool is_survey_due(ck_repo *repo, unsigned every)
{
	struct ck_activity activity;
	uint64_t survey_time;
	{
		CK_STATE(state, repo->data.log);
		activity = state->activity;
		survey_time = state->survey_time;
	}
	if (!every || (activity.checkpoints < every && activity.deleted_bytes < DELETED_BYTES_DUE))
		return false;

	uint64_t used = ck_space_used(repo);
	g_autoptr(GPtrArray) pending = pending_plans(repo->data.log);
	uint64_t cost = survey_time ? survey_time : used / BYTES_PER_SURVEY_NANOSECOND;
	if (pending->len >= PENDING_PLANS_MAX)
		return false;
	/* Writing a quarter of the repository took far longer than walking all of it does. */
	if (activity.deleted_bytes >= MAX(DELETED_BYTES_DUE, used / 4))
		return true;
	return activity.checkpoints >= every &&
	       cost <= MAX(activity.work_time / WORK_PER_SURVEY, (uint64_t)FREE_SURVEY);
}

bool ck_compact_schedule_if_due(ck_repo *repo, unsigned every, struct ck_progress *progress,
				GError **error)
{
	if (!is_survey_due(repo, every))
		return true;

	g_autoptr(ck_survey) survey =
		ck_survey_new(repo, ck_compact_defaults().max_memory, progress);
	struct finding finding = {0};
	bool recorded = look_for_plan(repo, survey, &ck_appetite_modest, &finding, error) &&
			commit_finding(repo, &finding, error);
	ck_plan_free(finding.plan);
	return recorded;
}

bool ck_compact_has_work(ck_repo *repo, const struct ck_compact_options *options)
{
	g_autoptr(GPtrArray) pending = pending_plans(repo->data.log);
	struct ck_compact_options looking = *options;
	struct ck_compact_report report = {0};

	looking.dry_run = true;
	ck_tidy_trash(repo, &looking, &report, NULL);
	ck_tidy_holds(repo, &looking, &report, NULL);
	ck_tidy_retired(repo, &looking, &report, NULL);
	return pending->len || report.trash_expired || report.holds_expired ||
	       report.objects_deleted;
}

typedef struct {
	ck_repo *repo;
	const struct ck_compact_options *options;
	struct ck_compact_report *report;
	ck_survey *survey;
} ck_compaction;

static bool execute(const ck_compaction *compaction, const struct ck_plan *plan, GError **error)
{
	struct ck_compact_report *report = compaction->report;

	if (!compaction->options->dry_run)
		return ck_plan_execute(compaction->repo, compaction->survey, plan,
				       compaction->options, report, error);

	uint64_t moved = plan->bytes - plan->gain;
	report->plans_executed++;
	report->packs_retired += plan->pack_count;
	report->bytes_retired += plan->bytes;
	report->packs_read += moved ? plan->pack_count : 0;
	report->bytes_read += moved;
	report->packs_written += (moved + CK_PACK_TARGET - 1) / CK_PACK_TARGET;
	report->bytes_written += moved;
	return true;
}

static bool execute_pending(const ck_compaction *compaction, GError **error)
{
	g_autoptr(GPtrArray) pending = pending_plans(compaction->repo->data.log);

	for (size_t i = 0; i < pending->len; i++)
		if (!execute(compaction,
			     pending->pdata[compaction->options->newest_first ? pending->len - 1 - i
									      : i],
			     error))
			return false;
	return true;
}

static bool schedule(const ck_compaction *compaction, GError **error)
{
	const struct ck_compact_options *options = compaction->options;
	struct finding finding = {0};

	if (!look_for_plan(compaction->repo, compaction->survey, &ck_appetite_thorough, &finding,
			   error))
		return false;

	g_autoptr(ck_plan) plan = finding.plan;
	if (!plan)
		return true;
	compaction->report->plans_scheduled++;
	return (options->dry_run || commit_finding(compaction->repo, &finding, error)) &&
	       (!options->execute || execute(compaction, plan, error));
}

static bool has_inline_packs(ck_log *log)
{
	CK_STATE(state, log);
	return state->inline_bytes;
}

/* Only someone who wants the space at once has the log tidied; else writers do, in their time. */
static bool shorten_log(const ck_compaction *compaction, GError **error)
{
	const struct ck_compact_options *options = compaction->options;
	ck_log *log = compaction->repo->data.log;
	int64_t age = MIN(options->grace, TRIM_AGE);

	if (options->dry_run)
		return true;
	if (options->grace <= TRIM_AGE && has_inline_packs(log))
		return ck_writer_fold(compaction->repo->writer, age, error);
	return (options->grace > TRIM_AGE || ck_log_write_base(log, error)) &&
	       ck_log_trim(log, age, error);
}

static bool delete_needless(const ck_compaction *compaction, GError **error)
{
	const struct ck_compact_options *options = compaction->options;
	struct ck_compact_report *report = compaction->report;
	/* That lists every pack, and a mount comes here whenever the trash loses an entry. */
	bool seeks_orphans = options->schedule || report->plans_executed;

	return ck_tidy_retired(compaction->repo, options, report, error) &&
	       (!seeks_orphans || ck_tidy_orphans(compaction->repo, options, report, error)) &&
	       shorten_log(compaction, error);
}

bool ck_compact(ck_repo *repo, const struct ck_compact_options *options,
		struct ck_compact_report *report, GError **error)
{
	g_autoptr(ck_survey) survey = ck_survey_new(repo, options->max_memory, options->progress);
	ck_compaction compaction = {repo, options, report, survey};

	*report = (struct ck_compact_report){0};
	if (!ck_log_audit(repo->data.log, error))
		return false;
	if (options->dry_run)
		ck_survey_ignore_trash(survey, ck_clock_wall() - options->keep_deleted);
	return ck_tidy_trash(repo, options, report, error) &&
	       ck_tidy_holds(repo, options, report, error) &&
	       (!options->execute || execute_pending(&compaction, error)) &&
	       (!options->schedule || schedule(&compaction, error)) &&
	       (!options->execute || delete_needless(&compaction, error));
}
