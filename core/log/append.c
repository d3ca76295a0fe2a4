/* Trying for the next number, and establishing what came of it. */
#include "core/log/private.h"

void ck_log_begin(ck_log *log, const struct ck_head *head, struct ck_commit *commit)
{
	commit->seq = head->seq + 1;
	commit->parent = head->hash;
	commit->root = head->root;
	commit->writer = log->writer;
	commit->time = ck_clock_wall();
}

static enum ck_outcome fall_behind(ck_log *log, uint64_t seq, enum ck_outcome outcome)
{
	log->taken_seq = seq;
	log->proved_at = 0;
	return outcome;
}

static enum ck_outcome give_up(ck_log *log, uint64_t seq, const char *reason, GError **error)
{
	g_set_error(error, CK_ERROR, EIO,
		    "cannot tell whether commit %" G_GUINT64_FORMAT " took effect: %s", seq,
		    reason);
	return fall_behind(log, seq, CK_UNKNOWABLE);
}

/* The number may have been freed and used twice, so only the base knows who had it first. */
static enum ck_outcome consult_base(ck_log *log, uint64_t seq, uint64_t base_seq, GError **error)
{
	g_autoptr(ck_state) base = ck_log_read_base(log, base_seq, error);
	if (!base)
		return CK_IN_DOUBT;

	uint64_t last = ck_state_last_commit(base, log->writer);
	if (!last && base->writers_horizon >= seq)
		return give_up(log, seq, "the log was trimmed far past it meanwhile", error);
	if (last == seq)
		ck_log_skip_to(log, g_steal_pointer(&base));
	return fall_behind(log, seq, last == seq ? CK_WON : CK_LOST);
}

static enum ck_outcome confirm(ck_log *log, const struct ck_commit *commit, GBytes *object,
			       bool created, GError **error)
{
	/* What stood in the way may be an earlier try of this very commit. */
	struct ck_proof own = {.present = created};
	if (!created &&
	    !ck_log_prove(log, commit->seq, g_bytes_get_data(object, NULL), &own, error))
		return CK_IN_DOUBT;

	for (unsigned attempt = 1;; attempt++) {
		struct ck_proof proof;
		if (!ck_log_prove(log, commit->seq - 1, &commit->parent, &proof, error))
			return CK_IN_DOUBT;
		if (proof.newest_base < commit->seq && !proof.present)
			return give_up(log, commit->seq, "the store was rolled back or made anew",
				       error);
		if (proof.newest_base < commit->seq)
			return own.present ? CK_WON : fall_behind(log, commit->seq, CK_LOST);

		g_autoptr(GError) failure = NULL;
		enum ck_outcome outcome =
			consult_base(log, commit->seq, proof.newest_base, &failure);
		if (ck_error_is(failure, ENOENT) && attempt < CK_READ_ATTEMPTS)
			continue;
		if (failure)
			g_propagate_error(error, g_steal_pointer(&failure));
		return outcome;
	}
}

/* Reading the commit back is how its inline packs get their offsets. */
static void apply_own(ck_log *log, uint64_t seq, GBytes *object, int64_t began)
{
	g_autoptr(ck_commit) commit = ck_commit_open(&log->identity, seq, object, NULL);

	g_assert(commit);
	if (!ck_log_apply(log, commit, object))
		return;
	/* The number was free, so until then there was nothing newer. */
	log->proved_at = log->refreshed_at = began;

	CK_WRITE_LOCK(&log->lock);
	log->head.confirmed_at = commit->time;
}

enum ck_outcome ck_log_append(ck_log *log, const struct ck_commit *commit, GBytes *object,
			      GError **error)
{
	int64_t began = ck_clock_steady();
	uint64_t retries = ck_store_counters(log->store).retries;
	bool resent = log->doubtful_seq == commit->seq;
	g_autoptr(GError) failure = NULL;

	log->doubtful_seq = commit->seq;
	bool created = ck_store_create(log->store, ck_log_name(CK_LOG, commit->seq).text, object,
				       &failure);
	if (!created && !ck_error_is(failure, EEXIST)) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return CK_IN_DOUBT;
	}

	enum ck_outcome outcome = CK_LOST;
	/* Only a refusal of the very first try is final: an earlier one may have won, and been
	 * trimmed. */
	if (created || resent || ck_store_counters(log->store).retries != retries)
		outcome = confirm(log, commit, object, created, error);
	else
		log->taken_seq = commit->seq;
	if (outcome != CK_IN_DOUBT)
		log->doubtful_seq = 0;
	if (outcome == CK_WON)
		apply_own(log, commit->seq, object, resent ? 0 : began);
	return outcome;
}
