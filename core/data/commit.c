#include "core/data/private.h"
#include "core/util/random.h"

#define ATTEMPTS_MAX 10000
#define CONTENTION_MEMORY CK_SECOND
#define STREAK_MAX 64
#define PAUSE_MAX (2 * CK_SECOND)
#define INLINE_BACKLOG_MAX (CK_COMMIT_MAX / 16)

typedef struct ck_attempt {
	struct ck_commit *commit;
	GBytes *object;
	GPtrArray *carried;  /* claims that it publishes */
	GPtrArray *offering; /* claims that it holds packs for */
	size_t released;     /* how many of the abandoned holds */
	uint64_t epoch;	     /* of its parent */
	void (*settled)(void *context, enum ck_outcome outcome);
	void *context;
} ck_attempt;

static GPtrArray *new_claims(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)ck_claim_unref);
}

static void free_attempt(ck_attempt *attempt)
{
	ck_commit_free(attempt->commit);
	g_bytes_unref(attempt->object);
	g_ptr_array_unref(attempt->carried);
	g_ptr_array_unref(attempt->offering);
	g_free(attempt);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_attempt, free_attempt)

static void take_win(ck_writer *writer, ck_attempt *attempt)
{
	/* Until now the outbox has offered these packs, which the log may since have retired. */
	writer->late_wins += ck_log_head(writer->data->log).epoch != attempt->epoch;
	for (size_t i = 0; i < attempt->carried->len; i++)
		ck_claim_end(attempt->carried->pdata[i]);
	for (size_t i = 0; i < attempt->offering->len; i++)
		ck_claim_confirm_hold(attempt->offering->pdata[i]);
	writer->record_bytes +=
		g_bytes_get_size(attempt->object) - ck_commit_inline_size(attempt->commit);

	CK_LOCK(&writer->lock);
	g_array_remove_range(writer->abandoned_holds, 0, attempt->released);
}

/* Sends the attempt that the writer has in doubt, which it keeps only if it stays in doubt. */
static enum ck_outcome send(ck_writer *writer, GError **error)
{
	enum ck_outcome outcome = ck_log_append(writer->data->log, writer->in_doubt->commit,
						writer->in_doubt->object, error);
	if (outcome == CK_IN_DOUBT)
		return outcome;

	g_autoptr(ck_attempt) attempt = g_steal_pointer(&writer->in_doubt);
	/* Packs that may be in the log must never be added again: they may be retired by then. */
	if (outcome != CK_LOST)
		ck_outbox_unload(writer->outbox, attempt->commit, outcome == CK_WON);
	if (outcome == CK_WON)
		take_win(writer, attempt);
	if (attempt->settled)
		attempt->settled(attempt->context, outcome);
	return outcome;
}

static bool settle(ck_writer *writer, GError **error)
{
	g_autoptr(GError) failure = NULL;

	return !writer->in_doubt || send(writer, &failure) != CK_IN_DOUBT ||
	       ck_fail_with(error, failure);
}

bool ck_writer_settle(ck_writer *writer, GError **error)
{
	CK_LOCK(&writer->commit_lock);
	return settle(writer, error);
}

void ck_writer_disown(ck_writer *writer)
{
	ck_outbox_drain(writer->outbox);
	ck_group_wait(writer->chores, NULL);

	CK_LOCK(&writer->commit_lock);
	if (writer->in_doubt)
		writer->in_doubt->settled = NULL;
}

void ck_writer_drop_attempt(ck_writer *writer)
{
	g_clear_pointer(&writer->in_doubt, free_attempt);
}

uint64_t ck_writer_overhead(ck_writer *writer)
{
	return writer->record_bytes + ck_outbox_status(writer->outbox).trailer_bytes;
}

/* Inline packs outlive attempts that come to nothing, and the next commit has to carry them all. */
static bool flush(ck_writer *writer, GError **error)
{
	g_autoptr(ck_commit) backlog = ck_commit_new();

	ck_outbox_load(writer->outbox, backlog);
	return ck_outbox_flush(writer->outbox, ck_commit_inline_size(backlog) < INLINE_BACKLOG_MAX,
			       error);
}

/* Gets all that the carried claims need into the log already, or into `commit`. */
static bool load_packs(ck_writer *writer, const struct ck_proposal *proposal,
		       struct ck_commit *commit, GError **error)
{
	for (;;) {
		uint64_t losses = ck_outbox_status(writer->outbox).losses;
		bool unsent = false;

		for (size_t i = 0; i < proposal->claim_count; i++)
			if (!ck_claim_secure(proposal->claims[i], &unsent, error))
				return false;
		if (unsent && !flush(writer, error))
			return false;
		ck_outbox_load(writer->outbox, commit);
		if (losses == ck_outbox_status(writer->outbox).losses)
			return true;
		g_array_set_size(commit->added, 0);
		g_ptr_array_set_size(commit->images, 0);
	}
}

static GPtrArray *list_other_claims(ck_writer *writer, const struct ck_proposal *proposal)
{
	g_autoptr(GHashTable) carried = g_hash_table_new(NULL, NULL);
	GPtrArray *others = new_claims();

	for (size_t i = 0; i < proposal->claim_count; i++)
		g_hash_table_add(carried, proposal->claims[i]);

	CK_LOCK(&writer->lock);
	for (GList *link = writer->claims.head; link; link = link->next) {
		ck_claim *claim = link->data;

		if (g_hash_table_contains(carried, claim))
			continue;
		claim->references++;
		g_ptr_array_add(others, claim);
	}
	return others;
}

static bool arrange_holds(ck_writer *writer, const struct ck_proposal *proposal,
			  ck_attempt *attempt, GError **error)
{
	struct ck_commit *commit = attempt->commit;
	g_autoptr(GPtrArray) others = list_other_claims(writer, proposal);

	writer->unheld_needs = 0;
	for (size_t i = 0; i < others->len; i++) {
		size_t holds = commit->holds->len;

		if (!ck_claim_offer_hold(others->pdata[i], commit, error))
			return false;
		if (commit->holds->len > holds)
			g_ptr_array_add(attempt->offering, ck_claim_ref(others->pdata[i]));
	}
	for (size_t i = 0; i < proposal->claim_count; i++) {
		g_ptr_array_add(attempt->carried, ck_claim_ref(proposal->claims[i]));
		if (proposal->claims[i]->hold)
			g_array_append_val(commit->released, proposal->claims[i]->hold);
	}

	CK_LOCK(&writer->lock);
	attempt->released = writer->abandoned_holds->len;
	g_array_append_vals(commit->released, writer->abandoned_holds->data, attempt->released);
	return true;
}

/* No host could get past a commit that is beyond the format's limits. */
static bool seal(ck_writer *writer, ck_attempt *attempt, GError **error)
{
	const struct ck_identity *identity = &writer->data->identity;

	attempt->object = ck_commit_seal(identity, attempt->commit);
	g_autoptr(ck_commit) read_back =
		ck_commit_open(identity, attempt->commit->seq, attempt->object, NULL);
	if (read_back && g_bytes_get_size(attempt->object) <= CK_COMMIT_MAX)
		return true;
	if (attempt->settled)
		attempt->settled(attempt->context, CK_LOST);
	return ck_fail(error, EFBIG, "the change is too large for one commit; make it in parts");
}

/*
 * All checks run against a state at or after `head`. If it is after, the number is taken and the
 * attempt loses, so a commit that wins was checked against its very parent.
 */
static ck_attempt *prepare(ck_writer *writer, const struct ck_proposal *proposal, GError **error)
{
	ck_log *log = writer->data->log;
	struct ck_head head = ck_log_head(log);
	g_autoptr(ck_attempt) attempt = g_new(ck_attempt, 1);

	*attempt = (ck_attempt){
		.commit = ck_commit_new(),
		.epoch = head.epoch,
		.carried = new_claims(),
		.offering = new_claims(),
		.settled = proposal->settled,
		.context = proposal->context,
	};
	ck_log_begin(log, &head, attempt->commit);
	if (!load_packs(writer, proposal, attempt->commit, error) ||
	    !arrange_holds(writer, proposal, attempt, error) ||
	    (proposal->build && !proposal->build(proposal->context, &head, attempt->commit, error)))
		return NULL;
	return seal(writer, attempt, error) ? g_steal_pointer(&attempt) : NULL;
}

static void pause_up_to(ck_writer *writer, int64_t most)
{
	writer->yield_until =
		ck_clock_steady() + (int64_t)(ck_random_u64() % (MIN(most, PAUSE_MAX) + 1));
}

/*
 * A winner knows the head a round trip before anyone else, and would keep it for ever. So it
 * leaves a gap now and then, and after every win once it has met a rival. Losers spread out too,
 * but less with each loss, which puts the longest waiting first.
 */
static void plan_pause(ck_writer *writer, enum ck_outcome outcome, unsigned losses, int64_t began)
{
	int64_t now = ck_clock_steady(), latency = now - began;
	int64_t rivals = ck_log_rivals(writer->data->log);

	if (outcome == CK_LOST) {
		writer->last_loss_at = now;
		pause_up_to(writer, latency * MAX(rivals - 1, 0) / (losses + 1));
		return;
	}
	writer->streak = began - writer->last_win_at < 2 * latency ? writer->streak + 1 : 0;
	writer->last_win_at = now;
	if (writer->last_loss_at &&
	    now - writer->last_loss_at < CONTENTION_MEMORY + 8 * latency * rivals)
		pause_up_to(writer, 2 * latency * MAX(rivals, 1));
	else if (writer->streak % STREAK_MAX == STREAK_MAX - 1)
		writer->yield_until = now + MIN(4 * latency, PAUSE_MAX);
}

static bool commit_locked(ck_writer *writer, const struct ck_proposal *proposal, GError **error)
{
	if (!settle(writer, error))
		return false;

	for (unsigned losses = 0; losses < ATTEMPTS_MAX; losses++) {
		int64_t pause = writer->yield_until - ck_clock_steady();

		if (pause > 0)
			ck_clock_sleep(pause);
		/* An old head would lose anyway, or plant a commit in a store made anew. */
		if (!ck_log_refresh(writer->data->log, pause > 0 ? 0 : CK_SECOND, error))
			return false;
		writer->in_doubt = prepare(writer, proposal, error);
		if (!writer->in_doubt)
			return false;

		int64_t began = ck_clock_steady();
		enum ck_outcome outcome = send(writer, error);
		if (outcome != CK_WON && outcome != CK_LOST)
			return false;
		plan_pause(writer, outcome, losses, began);
		if (outcome == CK_WON)
			return true;
	}
	return ck_fail(error, EBUSY, "other writers won %d commits in a row", ATTEMPTS_MAX);
}

/* The caller holds the commit lock, which this releases. */
static bool commit_and_unlock(ck_writer *writer, const struct ck_proposal *proposal, GError **error)
{
	bool won = commit_locked(writer, proposal, error);

	pthread_mutex_unlock(&writer->commit_lock);
	if (won)
		ck_writer_fold_if_due(writer);
	return won;
}

bool ck_writer_commit(ck_writer *writer, const struct ck_proposal *proposal, GError **error)
{
	pthread_mutex_lock(&writer->commit_lock);
	return commit_and_unlock(writer, proposal, error);
}

static bool require_news(void *context, const struct ck_head *head, struct ck_commit *commit,
			 GError **error)
{
	return commit->added->len || commit->holds->len ||
	       ck_fail(error, EALREADY, "nothing to publish");
}

void ck_writer_try_publish(ck_writer *writer)
{
	/* If it fails, so will the commit that the work ends with, which can report it. */
	if (pthread_mutex_trylock(&writer->commit_lock) == 0)
		commit_and_unlock(writer, &(struct ck_proposal){.build = require_news}, NULL);
}

bool ck_writer_publish(ck_writer *writer, GError **error)
{
	/* A pack that was lost on the way is stored again by one round, and sent by the next. */
	for (unsigned round = 0; round < CK_READ_ATTEMPTS; round++) {
		uint64_t epoch = ck_writer_epoch(writer);
		g_autoptr(GError) failure = NULL;

		if (!flush(writer, error))
			return false;
		if (!ck_writer_commit(writer, &(struct ck_proposal){.build = require_news},
				      &failure) &&
		    !ck_error_is(failure, EALREADY))
			return ck_fail_with(error, failure);
		if (epoch == ck_writer_epoch(writer) && (round || !ck_writer_pending_bytes(writer)))
			break;
	}
	return true;
}
