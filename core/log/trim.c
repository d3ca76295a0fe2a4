/* Bases, and deleting what lies behind them. */
#include "core/log/private.h"

#define AGE_MIN (2 * CK_PROOF_LIFETIME)

struct snapshot {
	uint64_t seq;
	struct ck_id hash;
	uint64_t oldest_needed; /* the first commit that still carries a live pack */
};

static struct snapshot take_snapshot(ck_log *log, GBytes **record)
{
	CK_STATE(state, log);
	struct snapshot snapshot = {state->seq, state->hash, state->seq};
	GHashTableIter each;

	g_hash_table_iter_init(&each, state->packs);
	for (struct ck_pack *pack; g_hash_table_iter_next(&each, (void **)&pack, NULL);)
		if (pack->commit)
			snapshot.oldest_needed = MIN(snapshot.oldest_needed, pack->commit);
	if (record)
		*record = ck_state_encode(state);
	return snapshot;
}

static bool is_genuine(uint64_t seq, const struct ck_proof *proof)
{
	return proof->present && proof->newest_base <= seq;
}

bool ck_log_vouch(ck_log *log, uint64_t seq, const struct ck_id *hash, bool *genuine,
		  GError **error)
{
	struct ck_proof proof;

	if (!ck_log_prove(log, seq, hash, &proof, error))
		return false;
	*genuine = is_genuine(seq, &proof);
	return true;
}

bool ck_log_write_base(ck_log *log, GError **error)
{
	g_autoptr(GBytes) record = NULL;
	struct snapshot snapshot = take_snapshot(log, &record);
	struct ck_proof proof;

	/* No host could get past a base that, with its envelope, is too large to read. */
	if (g_bytes_get_size(record) > CK_STATE_MAX - CK_KIB)
		return ck_fail(error, EFBIG, "the repository has too many packs: compact it");
	if (!ck_log_prove(log, snapshot.seq, &snapshot.hash, &proof, error))
		return false;
	if (!is_genuine(snapshot.seq, &proof) || proof.newest_base == snapshot.seq)
		return true;

	struct ck_log_name name = ck_log_name(CK_BASE, snapshot.seq);
	g_autoptr(GBytes) base = ck_envelope_seal(&log->identity, name.text, ck_span_of(record));
	return ck_store_put(log->store, name.text, base, error);
}

static void keep_below(GArray *numbers, uint64_t limit)
{
	while (numbers->len && g_array_index(numbers, uint64_t, numbers->len - 1) >= limit)
		g_array_set_size(numbers, numbers->len - 1);
}

/*
 * Commits are in order of time, near enough for tidying. One may land long after its own time, but
 * always before that of its successor.
 */
static bool keep_older(ck_log *log, GArray *commits, int64_t time, GError **error)
{
	size_t low = 0, high = commits->len;

	for (size_t probe = high - 1; low < high; probe = low + (high - low) / 2) {
		g_autoptr(GError) failure = NULL;
		g_autoptr(ck_commit) commit = ck_log_read_commit(
			log, g_array_index(commits, uint64_t, probe) + 1, NULL, &failure);

		if (failure && !ck_error_is(failure, ENOENT) && !ck_error_is(failure, EBADMSG))
			return ck_fail_with(error, failure);
		if (!commit || commit->time < time)
			low = probe + 1;
		else
			high = probe;
	}
	g_array_set_size(commits, low);
	return true;
}

static void add_names(GPtrArray *names, const char *folder, GArray *numbers)
{
	for (size_t i = 0; i < numbers->len; i++)
		g_ptr_array_add(
			names,
			g_strdup(ck_log_name(folder, g_array_index(numbers, uint64_t, i)).text));
}

bool ck_log_trim(ck_log *log, int64_t age, GError **error)
{
	struct snapshot snapshot = take_snapshot(log, NULL);
	struct ck_proof proof;

	if (!ck_log_prove(log, snapshot.seq, &snapshot.hash, &proof, error))
		return false;
	if (!is_genuine(snapshot.seq, &proof) || !proof.newest_base)
		return true;

	/* The base is about to be the only record of all before it, so it must read back. */
	g_autoptr(GError) failure = NULL;
	g_autoptr(ck_state) base = ck_log_read_base(log, proof.newest_base, &failure);
	if (!base)
		return ck_error_is(failure, ENOENT) || ck_fail_with(error, failure);

	g_autoptr(GArray) bases = ck_log_list(log, CK_BASE, error);
	g_autoptr(GArray) commits = bases ? ck_log_list(log, CK_LOG, error) : NULL;
	if (!commits)
		return false;
	keep_below(bases, proof.newest_base);
	keep_below(commits, MIN(proof.newest_base, snapshot.oldest_needed));
	if (!keep_older(log, commits, ck_clock_wall() - MAX(age, AGE_MIN), error))
		return false;

	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	add_names(names, CK_LOG, commits);
	add_names(names, CK_BASE, bases);
	return !names->len ||
	       ck_store_delete(log->store, (const char *const *)names->pdata, names->len, error);
}
