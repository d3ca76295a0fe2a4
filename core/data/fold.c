/* Keeps the log short: its inline packs become ordinary ones, and a base takes its place. */
#include "core/data/private.h"

#define INLINE_BYTES_MAX (8 * CK_MIB)
/* A base lists every pack, so a large repository lets the tail grow longer. */
#define PACKS_PER_COMMIT 64
#define TRIM_AGE (10 * CK_SECOND)

struct fold {
	ck_writer *writer;
	ck_outbox *outbox;
	GArray *packs; /* the inline ones */
};

static bool copy_pack(struct fold *fold, const struct ck_pack *pack, GError **error)
{
	const struct ck_data *data = fold->writer->data;
	g_autoptr(GBytes) image = ck_log_read_inline_pack(data->log, pack, error);
	if (!image)
		return false;

	struct ck_span bytes = ck_span_of(image);
	g_autoptr(GArray) chunks =
		ck_trailer_open(&data->identity, pack,
				(struct ck_span){bytes.bytes + pack->trailer_offset,
						 pack->size - pack->trailer_offset},
				error);
	if (!chunks)
		return false;

	struct ck_cipher cipher = ck_pack_cipher(&data->identity, &pack->id);
	g_autofree uint8_t *scratch = g_malloc(pack->trailer_offset);
	g_autofree struct ck_outgoing *items = g_new0(struct ck_outgoing, chunks->len);
	for (size_t i = 0; i < chunks->len; i++) {
		const struct ck_chunk *chunk = &g_array_index(chunks, struct ck_chunk, i);

		items[i].chunk = *chunk;
		if (!ck_cipher_open(
			    &cipher, chunk->offset,
			    (struct ck_span){bytes.bytes + chunk->offset, chunk->stored_size},
			    scratch + chunk->offset, &items[i].payload))
			return ck_fail(error, EBADMSG, "%s is damaged",
				       ck_log_name(CK_LOG, pack->commit).text);
	}
	ck_outbox_put(fold->outbox, pack->kind, items, chunks->len);
	return true;
}

static bool build(void *context, const struct ck_head *head, struct ck_commit *commit,
		  GError **error)
{
	struct fold *fold = context;

	if (!ck_outbox_load_all(fold->outbox, commit, error))
		return false;
	commit->fold = true;

	CK_STATE(state, fold->writer->data->log);
	for (size_t i = 0; i < fold->packs->len; i++) {
		const struct ck_pack_id *id = &g_array_index(fold->packs, struct ck_pack, i).id;

		if (ck_state_pack_is_live(state, id))
			g_array_append_vals(commit->retired, id, 1);
	}
	if (fold->packs->len && !commit->retired->len)
		return ck_fail(error, EALREADY, "another process has tidied the log");
	return true;
}

static GArray *list_inline_packs(ck_log *log)
{
	CK_STATE(state, log);
	GArray *packs = ck_state_list_packs(state);
	size_t kept = 0;

	for (size_t i = 0; i < packs->len; i++)
		if (g_array_index(packs, struct ck_pack, i).commit)
			g_array_index(packs, struct ck_pack, kept++) =
				g_array_index(packs, struct ck_pack, i);
	return g_array_set_size(packs, kept);
}

static bool move_inline_packs(ck_writer *writer, GError **error)
{
	g_autoptr(GArray) packs = list_inline_packs(writer->data->log);
	g_autoptr(ck_outbox) outbox =
		ck_outbox_new(writer->data, writer->options.uploads, NULL, NULL);
	struct fold fold = {writer, outbox, packs};

	for (size_t i = 0; i < packs->len; i++)
		if (!copy_pack(&fold, &g_array_index(packs, struct ck_pack, i), error))
			return false;
	return ck_outbox_flush(outbox, false, error) &&
	       ck_writer_commit(writer, &(struct ck_proposal){.build = build, .context = &fold},
				error);
}

bool ck_writer_fold(ck_writer *writer, int64_t age, GError **error)
{
	ck_log *log = writer->data->log;
	g_autoptr(GError) failure = NULL;

	/* A commit that is gone was trimmed, after a fold by somebody else. */
	if (!move_inline_packs(writer, &failure))
		return ck_error_is(failure, EALREADY) || ck_error_is(failure, ENOENT) ||
		       ck_error_is(failure, ESTALE) || ck_fail_with(error, failure);
	return ck_log_write_base(log, error) && ck_log_trim(log, age, error);
}

static bool fold_in_background(void *task, GError **unused)
{
	ck_writer *writer = task;
	g_autoptr(GError) error = NULL;

	if (!ck_writer_fold(writer, TRIM_AGE, &error))
		g_message("the log will be folded later: %s", error->message);
	writer->folding = false;
	return true;
}

/* Only the winner of every so many numbers is due, so that racing writers do not all fold. */
static bool is_due(ck_writer *writer)
{
	uint64_t seq = ck_log_head(writer->data->log).own_seq;
	CK_STATE(state, writer->data->log);
	uint64_t every =
		MAX(writer->options.fold_every, g_hash_table_size(state->packs) / PACKS_PER_COMMIT);

	if (state->inline_bytes > INLINE_BYTES_MAX)
		every = MAX(every / 8, 1);
	return seq > state->fold_seq && (seq - state->fold_seq) % every == 0;
}

void ck_writer_fold_if_due(ck_writer *writer)
{
	if (is_due(writer) && !atomic_exchange(&writer->folding, true))
		ck_group_run(writer->chores, fold_in_background, writer);
}
