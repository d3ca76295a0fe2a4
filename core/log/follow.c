/* Catching up with the store. */
#include "core/log/private.h"

#define WINDOW_MAX 32
#define ROUNDS_MAX 16

struct fetch {
	ck_log *log;
	uint64_t seq;
	struct ck_commit *commit;
	GBytes *object;
	GError *error;
};

static bool fetch_commit(void *task, GError **error)
{
	struct fetch *fetch = task;

	fetch->commit = ck_log_read_commit(fetch->log, fetch->seq, &fetch->object, &fetch->error);
	return true;
}

static void clear_fetch(struct fetch *fetch)
{
	ck_commit_free(fetch->commit);
	g_bytes_unref(fetch->object);
	g_clear_error(&fetch->error);
}
typedef struct fetch ck_commit_fetch;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ck_commit_fetch, clear_fetch)

enum step {
	STEP_FAILED,
	STEP_APPLIED,
	STEP_AT_END,
	STEP_ASTRAY, /* the commit does not follow from the state */
};

static enum step take_step(const struct fetch *fetch, GError **error)
{
	if (ck_error_is(fetch->error, ENOENT))
		return STEP_AT_END;
	if (fetch->error) {
		g_propagate_error(error, g_error_copy(fetch->error));
		return STEP_FAILED;
	}
	/* An append of this process may have moved the head on meanwhile. */
	if (ck_log_apply(fetch->log, fetch->commit, fetch->object) ||
	    ck_log_head(fetch->log).seq > fetch->seq)
		return STEP_APPLIED;
	return STEP_ASTRAY;
}

/* Asks for more commits at once the longer the tail turns out to be. */
static enum step read_tail(ck_log *log, size_t window, GError **error)
{
	enum step step = STEP_APPLIED;

	for (; step == STEP_APPLIED; window = MIN(2 * window, WINDOW_MAX)) {
		struct fetch fetches[WINDOW_MAX];
		uint64_t seq = ck_log_head(log).seq;

		window = log->requests ? window : 1;
		for (size_t i = 0; i < window; i++)
			fetches[i] = (struct fetch){.log = log, .seq = seq + 1 + i};
		ck_pool_map(log->requests, fetch_commit, fetches, sizeof(*fetches), window, NULL);
		for (size_t i = 0; i < window; i++) {
			if (step == STEP_APPLIED)
				step = take_step(&fetches[i], error);
			clear_fetch(&fetches[i]);
		}
	}
	return step;
}

static bool start_from_base(ck_log *log, uint64_t seq, bool rolled_back, GError **error)
{
	struct ck_state *state = seq ? ck_log_read_base(log, seq, error) : ck_state_new();

	if (state)
		(rolled_back ? ck_log_replace_state : ck_log_skip_to)(log, state);
	return state;
}

static bool is_recent(int64_t proved_at)
{
	return proved_at && ck_clock_steady() - proved_at < CK_PROOF_LIFETIME;
}

/* The commit that seemed to be missing may have been trimmed, behind a base that came meanwhile. */
static enum step confirm_end(ck_log *log, GError **error)
{
	struct ck_head head = ck_log_head(log);
	bool genuine;

	if (!ck_log_vouch(log, head.seq, &head.hash, &genuine, error))
		return STEP_FAILED;
	return genuine ? STEP_AT_END : STEP_ASTRAY;
}

/* Makes sure that the head is in the store's history, then reads on. */
static enum step prove_and_read(ck_log *log, GError **error)
{
	int64_t began = ck_clock_steady();
	struct ck_head head = ck_log_head(log);
	g_auto(ck_commit_fetch) next = {.log = log, .seq = head.seq + 1};
	g_autoptr(ck_group) group = ck_group_new(log->requests, 1);
	struct ck_proof proof;

	ck_group_run(group, fetch_commit, &next);
	if (!ck_log_prove(log, head.seq, &head.hash, &proof, error))
		return STEP_FAILED;
	ck_group_wait(group, NULL);

	enum step step = STEP_APPLIED;
	if (proof.present && proof.newest_base <= head.seq) {
		step = take_step(&next, error);
	} else {
		g_autoptr(GError) failure = NULL;
		bool rolled_back = proof.newest_base <= head.seq;

		if (rolled_back)
			g_warning("%s no longer has commit %" G_GUINT64_FORMAT
				  ", which this host saw: it was rolled back, or is damaged",
				  ck_store_location(log->store), head.seq);
		/* A base vanishes when a newer one has come. */
		if (!start_from_base(log, proof.newest_base, rolled_back, &failure))
			return ck_error_is(failure, ENOENT) || ck_fail_with(error, failure)
				       ? STEP_ASTRAY
				       : STEP_FAILED;
	}
	bool had_news = step == STEP_APPLIED;
	if (had_news)
		step = read_tail(log, 4, error);
	if (step == STEP_AT_END && (had_news || !is_recent(began)))
		step = confirm_end(log, error);
	if (step == STEP_AT_END)
		log->proved_at = began;
	return step;
}

static bool catch_up(ck_log *log, GError **error)
{
	uint64_t taken = atomic_exchange(&log->taken_seq, 0);
	int64_t proved_at = log->proved_at;

	if (is_recent(proved_at)) {
		enum step step = read_tail(log, taken ? 2 : 1, error);

		if (step == STEP_FAILED)
			return false;
		if (step == STEP_AT_END && ck_log_head(log).seq >= taken && is_recent(proved_at))
			return true;
	}
	for (unsigned round = 0; round < ROUNDS_MAX; round++) {
		enum step step = prove_and_read(log, error);

		if (step != STEP_ASTRAY)
			return step == STEP_AT_END;
	}
	return ck_fail(error, EBADMSG,
		       "%s does not follow from the commit before it; if the store was restored "
		       "from a copy, move the later objects of log/ away",
		       ck_log_name(CK_LOG, ck_log_head(log).seq + 1).text);
}

static bool is_fresh(ck_log *log, int64_t since)
{
	int64_t refreshed_at = log->refreshed_at;

	return refreshed_at && refreshed_at > since && !log->taken_seq;
}

bool ck_log_refresh(ck_log *log, int64_t max_age, GError **error)
{
	int64_t asked_at = ck_clock_steady();

	if (is_fresh(log, asked_at - max_age))
		return true;

	CK_LOCK(&log->refresh_lock);
	if (is_fresh(log, asked_at - max_age))
		return true;
	/* Callers that queued behind a failure share it, or each would wait out its own retries. */
	if (log->failure && log->failed_at > asked_at)
		return ck_fail_with(error, log->failure);

	int64_t began = ck_clock_steady(), began_wall = ck_clock_wall();
	g_clear_error(&log->failure);
	if (!catch_up(log, &log->failure)) {
		log->failed_at = ck_clock_steady();
		return ck_fail_with(error, log->failure);
	}
	log->refreshed_at = began;

	CK_WRITE_LOCK(&log->lock);
	log->head.confirmed_at = began_wall;
	return true;
}

bool ck_log_recheck(ck_log *log, GError **error)
{
	log->proved_at = 0;
	return ck_log_refresh(log, 0, error);
}

bool ck_log_audit(ck_log *log, GError **error)
{
	g_autoptr(GArray) commits = ck_log_list(log, CK_LOG, error);
	if (!commits)
		return false;

	uint64_t last = commits->len ? g_array_index(commits, uint64_t, commits->len - 1) : 0;
	for (unsigned round = 0; round < CK_READ_ATTEMPTS; round++) {
		log->refreshed_at = 0;
		if (!ck_log_recheck(log, error))
			return false;
		if (ck_log_head(log).seq >= last)
			return true;
	}
	return ck_fail(error, EBADMSG,
		       "%s is missing, though later commits exist; put it back, or run "
		       "`ckptfs verify --repair` on a host that has seen them",
		       ck_log_name(CK_LOG, ck_log_head(log).seq + 1).text);
}
