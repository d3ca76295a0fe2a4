/* Reading the log's objects from the store. */
#include "core/log/private.h"

GArray *ck_log_list(ck_log *log, const char *folder, GError **error)
{
	g_autoptr(GPtrArray) objects = ck_store_list(log->store, folder, error);
	if (!objects)
		return NULL;

	GArray *numbers = g_array_new(false, false, sizeof(uint64_t));
	for (size_t i = 0; i < objects->len; i++) {
		const struct ck_object *object = objects->pdata[i];
		uint64_t seq;

		if (ck_log_name_parse(folder, object->name, &seq))
			g_array_append_val(numbers, seq);
	}
	return numbers;
}

typedef void *open_fn(ck_log *log, uint64_t seq, GBytes *object, GError **error);

static void *read_object(ck_log *log, const char *folder, uint64_t seq, size_t limit, open_fn *open,
			 GBytes **kept, GError **error)
{
	for (unsigned attempt = 1;; attempt++) {
		g_autoptr(GBytes) object =
			ck_store_get(log->store, ck_log_name(folder, seq).text, limit, error);
		if (!object)
			return NULL;

		void *opened = open(log, seq, object, attempt == CK_READ_ATTEMPTS ? error : NULL);
		if (opened && kept)
			*kept = g_steal_pointer(&object);
		if (opened || attempt == CK_READ_ATTEMPTS)
			return opened;
	}
}

static void *open_commit(ck_log *log, uint64_t seq, GBytes *object, GError **error)
{
	return ck_commit_open(&log->identity, seq, object, error);
}

struct ck_commit *ck_log_read_commit(ck_log *log, uint64_t seq, GBytes **object, GError **error)
{
	return read_object(log, CK_LOG, seq, CK_COMMIT_MAX, open_commit, object, error);
}

static void *open_base(ck_log *log, uint64_t seq, GBytes *object, GError **error)
{
	struct ck_log_name name = ck_log_name(CK_BASE, seq);
	g_autoptr(GBytes) record = ck_envelope_open(&log->identity, name.text, ck_span_of(object),
						    CK_STATE_MAX, error);
	if (!record)
		return NULL;

	g_autoptr(ck_state) state = ck_state_decode(ck_span_of(record), NULL);
	if (state && state->seq == seq)
		return g_steal_pointer(&state);
	g_set_error(error, CK_ERROR, EBADMSG, "%s is malformed", name.text);
	return NULL;
}

struct ck_state *ck_log_read_base(ck_log *log, uint64_t seq, GError **error)
{
	return read_object(log, CK_BASE, seq, CK_STATE_MAX, open_base, NULL, error);
}

struct question {
	ck_log *log;
	uint64_t seq;
	const struct ck_id *hash;
	struct ck_proof *proof;
};

static bool find_commit(void *task, GError **error)
{
	struct question *question = task;
	struct ck_log_name name = ck_log_name(CK_LOG, question->seq);

	for (unsigned i = 0; i < CK_READ_ATTEMPTS && !question->proof->present; i++) {
		g_autoptr(GError) failure = NULL;
		g_autoptr(GBytes) hash = ck_store_get_range(question->log->store, name.text, 0,
							    CK_ID_SIZE, &failure);

		if (!hash)
			return ck_error_is(failure, ENOENT) || ck_error_is(failure, EBADMSG) ||
			       ck_fail_with(error, failure);
		question->proof->present = ck_id_equal(ck_span_of(hash).bytes, question->hash);
	}
	return true;
}

/* An empty log has no hash to tell it from that of a repository made anew in the same place. */
static bool find_config(void *task, GError **error)
{
	ck_log *log = ((struct question *)task)->log;

	for (unsigned i = 0; i < CK_READ_ATTEMPTS; i++) {
		g_autoptr(GError) failure = NULL;
		g_autoptr(GBytes) bytes =
			ck_store_get(log->store, CK_CONFIG, CK_CONFIG_LIMIT, &failure);
		struct ck_config config;

		if (!bytes && !ck_error_is(failure, ENOENT))
			return ck_fail_with(error, failure);
		if (bytes && ck_config_decode(bytes, &config, NULL) &&
		    memcmp(config.id, log->identity.repo, sizeof(config.id)) == 0)
			return true;
	}
	return ck_fail(error, EIO, "%s was removed or made anew while in use; open it again",
		       ck_store_location(log->store));
}

static bool find_newest_base(ck_log *log, struct ck_proof *proof, GError **error)
{
	g_autoptr(GArray) bases = ck_log_list(log, CK_BASE, error);

	if (bases && bases->len)
		proof->newest_base = g_array_index(bases, uint64_t, bases->len - 1);
	return bases;
}

bool ck_log_prove(ck_log *log, uint64_t seq, const struct ck_id *hash, struct ck_proof *proof,
		  GError **error)
{
	struct question question = {log, seq, hash, proof};
	g_autoptr(ck_group) group = ck_group_new(log->requests, 1);

	*proof = (struct ck_proof){.present = seq == 0};
	ck_group_run(group, seq ? find_commit : find_config, &question);
	if (!find_newest_base(log, proof, error) || !ck_group_wait(group, error))
		return false;
	/* The commit may have been trimmed behind a base that came after the listing. */
	return proof->present || proof->newest_base > seq || find_newest_base(log, proof, error);
}
