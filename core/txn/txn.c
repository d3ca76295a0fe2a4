/* The queue's front: accepting changes, showing them, and waiting for them. */
#include "core/txn/private.h"
#include "core/util/random.h"

/* With the commit itself, this keeps a posted change's wait under a second. */
#define POST_DELAY (500 * CK_MILLISECOND)
#define RETRY_DELAY CK_SECOND
#define QUEUE_MAX 32768
#define NEVER INT64_MAX

ck_txn *ck_txn_new(ck_writer *writer, ck_tree *tree)
{
	ck_txn *txn = g_new(ck_txn, 1);

	*txn = (ck_txn){
		.writer = writer,
		.tree = tree,
		.log = ck_writer_data(writer)->log,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.stirred = PTHREAD_COND_INITIALIZER,
		.due_at = NEVER,
		.outcome = CK_LOST,
		.answer_lock = PTHREAD_MUTEX_INITIALIZER,
		.answered = PTHREAD_COND_INITIALIZER,
		.batch_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	return txn;
}

/* The caller holds the lock. */
static void schedule(ck_txn *txn, int64_t delay)
{
	int64_t time = ck_clock_steady() + delay;

	if (time < txn->due_at) {
		txn->due_at = time;
		pthread_cond_signal(&txn->stirred);
	}
}

static bool await_work(ck_txn *txn)
{
	CK_LOCK(&txn->lock);
	while (!txn->stopping && txn->due_at > ck_clock_steady())
		ck_clock_wait(&txn->stirred, &txn->lock,
			      MIN(txn->due_at - ck_clock_steady(), CK_HOUR));
	txn->due_at = NEVER;
	return !txn->stopping;
}

static void *commit_when_due(void *context)
{
	ck_txn *txn = context;

	while (await_work(txn)) {
		bool done = ck_txn_commit_batch(txn);

		CK_LOCK(&txn->lock);
		if (txn->queue.length && (!done || txn->batch_was_full))
			schedule(txn, done ? 0 : RETRY_DELAY);
	}
	return NULL;
}

void ck_txn_start(ck_txn *txn, ck_rejected_fn *rejected, void *context)
{
	txn->rejected = rejected;
	txn->context = context;
	txn->has_thread = true;
	if (pthread_create(&txn->thread, NULL, commit_when_due, txn) != 0)
		g_error("cannot start the thread that commits");
}

void ck_txn_free(ck_txn *txn)
{
	if (!txn)
		return;
	if (txn->has_thread) {
		pthread_mutex_lock(&txn->lock);
		txn->stopping = true;
		pthread_cond_signal(&txn->stirred);
		pthread_mutex_unlock(&txn->lock);
		pthread_join(txn->thread, NULL);
	}
	ck_writer_disown(txn->writer);
	g_queue_clear_full(&txn->queue, (GDestroyNotify)ck_ticket_free);
	g_clear_pointer(&txn->batch, g_ptr_array_unref);
	ck_draft_free(txn->view);
	g_free(txn);
}

struct ck_txn_status ck_txn_status(ck_txn *txn)
{
	return (struct ck_txn_status){txn->queued, txn->commits, txn->last_commit_at};
}

uint64_t ck_txn_foreign_version(ck_txn *txn)
{
	return ck_log_head(txn->log).foreign_version + txn->failures;
}

static ck_ticket *new_ticket(ck_txn *txn, const struct ck_change *change)
{
	ck_ticket *ticket = g_new(ck_ticket, 1);
	struct ck_change *copy = &ticket->order.change;

	*ticket = (ck_ticket){.txn = txn, .references = 1, .is_barrier = !change};
	if (!change)
		return ticket;
	ticket->order = (struct ck_order){
		.change = *change, .time = ck_clock_wall(), .nonce = ck_random_u64()};
	copy->path = g_strdup(change->path);
	copy->destination = g_strdup(change->destination);
	copy->xattr_name = g_strdup(change->xattr_name);
	copy->xattr_value = change->xattr_value ? g_bytes_ref(change->xattr_value) : NULL;
	copy->entry = change->entry ? ck_entry_copy(change->entry, NULL) : NULL;
	copy->claim = change->claim ? ck_claim_ref(change->claim) : NULL;
	return ticket;
}

ck_ticket *ck_ticket_ref(ck_ticket *ticket)
{
	ticket->references++;
	return ticket;
}

void ck_ticket_free(ck_ticket *ticket)
{
	if (!ticket || --ticket->references)
		return;

	struct ck_change *change = &ticket->order.change;
	g_free((char *)change->path);
	g_free((char *)change->destination);
	g_free((char *)change->xattr_name);
	g_bytes_unref(change->xattr_value);
	ck_entry_unref(change->entry);
	ck_claim_unref(change->claim);
	g_clear_error(&ticket->verdict);
	g_clear_error(&ticket->error);
	g_free(ticket);
}

bool ck_txn_was_overtaken(ck_txn *txn, const struct ck_head *head, const GError *error)
{
	return ck_error_is(error, EBADMSG) && head->epoch != ck_log_head(txn->log).epoch;
}

typedef void *look_fn(ck_txn *txn, void *question, GError **error);

/* Asks again for as long as compaction takes the root from under it. */
static void *look(ck_txn *txn, look_fn *ask, void *question, GError **error)
{
	for (;;) {
		struct ck_head head = ck_log_head(txn->log);
		g_autoptr(GError) failure = NULL;
		void *answer = ask(txn, question, &failure);

		if (ck_txn_was_overtaken(txn, &head, failure))
			continue;
		if (failure)
			g_propagate_error(error, g_steal_pointer(&failure));
		return answer;
	}
}

/* The caller holds the lock. */
static ck_draft *current_view(ck_txn *txn, GError **error)
{
	struct ck_head head = ck_log_head(txn->log);

	if (txn->view && ck_id_equal(&head.root, &txn->view_root))
		return txn->view;

	g_autoptr(ck_draft) view = ck_draft_new(txn->tree, &head.root);
	struct ck_execution execution = {.draft = view};
	/* The head may have the batch already, though its committer has yet to hear. */
	bool landed = txn->attempt_seq && head.own_seq >= txn->attempt_seq;
	for (GList *link = g_list_nth(txn->queue.head, landed ? txn->attempt_size : 0); link;
	     link = link->next) {
		ck_ticket *ticket = link->data;
		g_autoptr(GError) failure = NULL;

		execution.now = ticket->order.time;
		if (!ticket->is_barrier &&
		    !ck_rules_execute(&execution, &ticket->order, &failure) &&
		    (ck_txn_is_outage(failure) || ck_txn_was_overtaken(txn, &head, failure))) {
			g_propagate_error(error, g_steal_pointer(&failure));
			return NULL;
		}
	}
	ck_draft_free(txn->view);
	txn->view = g_steal_pointer(&view);
	txn->view_root = head.root;
	return txn->view;
}

/* Returns the view with the order applied. The caller holds the lock. */
static void *accept_order(ck_txn *txn, void *context, GError **error)
{
	struct ck_order *order = context;
	struct ck_execution execution = {
		.draft = current_view(txn, error), .now = order->time, .first = true};
	g_autoptr(GError) failure = NULL;

	/* One that spoils a checkpoint has to be committed, and fails only then. */
	if (execution.draft && !ck_rules_execute(&execution, order, &failure) &&
	    !execution.spoiled) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return NULL;
	}
	return execution.draft;
}

static bool enqueue(ck_ticket *ticket, GError **error)
{
	ck_txn *txn = ticket->txn;

	CK_LOCK(&txn->lock);
	if (!ticket->is_barrier && !look(txn, accept_order, &ticket->order, error))
		return false;
	g_queue_push_tail(&txn->queue, ck_ticket_ref(ticket));
	txn->queued++;
	schedule(txn, ticket->is_posted && txn->queue.length < CK_BATCH_MAX ? POST_DELAY : 0);
	return true;
}

ck_ticket *ck_txn_submit(ck_txn *txn, const struct ck_change *change, GError **error)
{
	g_autoptr(ck_ticket) ticket = new_ticket(txn, change);

	return enqueue(ticket, error) ? g_steal_pointer(&ticket) : NULL;
}

ck_ticket *ck_txn_barrier(ck_txn *txn)
{
	ck_ticket *ticket = new_ticket(txn, NULL);

	if (txn->queued)
		enqueue(ticket, NULL);
	else
		ticket->answered = true;
	return ticket;
}

bool ck_txn_post(ck_txn *txn, const struct ck_change *change, GError **error)
{
	/* A failed write is posted by the committer itself, which cannot wait for a commit. */
	if (txn->queued >= QUEUE_MAX && change->kind != CK_WRITE_FAILED) {
		g_autoptr(ck_ticket) barrier = ck_txn_barrier(txn);

		if (!ck_ticket_wait(barrier, -1, error))
			return false;
	}

	g_autoptr(ck_ticket) ticket = new_ticket(txn, change);
	ticket->is_posted = true;
	return enqueue(ticket, error);
}

static bool is_answered(ck_ticket *ticket)
{
	CK_LOCK(&ticket->txn->answer_lock);
	return ticket->answered;
}

bool ck_ticket_wait(ck_ticket *ticket, int64_t patience, GError **error)
{
	ck_txn *txn = ticket->txn;
	int64_t deadline = patience < 0 ? NEVER : ck_clock_steady() + patience;

	while (!txn->has_thread && !is_answered(ticket))
		ck_txn_commit_batch(txn);

	CK_LOCK(&txn->answer_lock);
	while (!ticket->answered) {
		int64_t left = deadline - ck_clock_steady();

		if (left <= 0)
			return ck_fail(error, ETIMEDOUT, "the commit is still under way");
		ck_clock_wait(&txn->answered, &txn->answer_lock, MIN(left, CK_HOUR));
	}
	return !ticket->error || ck_fail_with(error, ticket->error);
}

bool ck_txn_apply(ck_txn *txn, const struct ck_change *change, GError **error)
{
	g_autoptr(ck_ticket) ticket = ck_txn_submit(txn, change, error);

	return ticket && ck_ticket_wait(ticket, -1, error);
}

/* Goes down the folders that are open, moving *path on. The caller holds the lock. */
static ck_folder *descend(ck_txn *txn, const char **path, GError **error)
{
	ck_draft *view = current_view(txn, error);
	ck_folder *folder = view ? ck_draft_top(view, CK_LIVE, error) : NULL;

	while (folder && **path) {
		size_t size = strcspn(*path, "/");
		g_autofree char *name = g_strndup(*path, size);
		ck_folder *child = ck_folder_peek(folder, name);

		if (!child)
			break;
		folder = child;
		*path += size + ((*path)[size] == '/');
	}
	return folder;
}

/* An entry from which the rest of *path is all in the stored tree. The caller holds the lock. */
static ck_entry *leave_view(const ck_folder *folder, const char **path, GError **error)
{
	size_t size = strcspn(*path, "/");
	g_autofree char *name = g_strndup(*path, size);
	ck_entry *entry;

	if (!size || !ck_folder_peek_entry(folder, name, &entry))
		return ck_entry_copy(ck_folder_entry(folder), NULL);
	if (!entry)
		g_set_error(error, CK_ERROR, ENOENT, "%s does not exist", name);
	*path += size + ((*path)[size] == '/');
	return entry;
}

static void *find_entry(ck_txn *txn, void *question, GError **error)
{
	const char *path = question;
	g_autoptr(ck_entry) start = NULL;

	if (txn->queued) {
		CK_LOCK(&txn->lock);
		ck_folder *folder = descend(txn, &path, error);

		start = folder ? leave_view(folder, &path, error) : NULL;
	} else {
		struct ck_head head = ck_log_head(txn->log);

		start = ck_tree_top(txn->tree, &head.root, CK_LIVE, error);
	}
	return start ? ck_tree_find(txn->tree, start, path, error) : NULL;
}

ck_entry *ck_txn_find(ck_txn *txn, const char *path, GError **error)
{
	return look(txn, find_entry, (void *)path, error);
}

struct page {
	const char *path, *after;
	size_t most;
};

static void *list_page(ck_txn *txn, void *question, GError **error)
{
	const struct page *page = question;
	g_autoptr(ck_entry) directory = NULL;

	if (txn->queued) {
		CK_LOCK(&txn->lock);
		const char *rest = page->path;
		ck_folder *folder = descend(txn, &rest, error);

		if (!folder)
			return NULL;
		if (!*rest && ck_folder_has_edits(folder))
			return ck_folder_list(folder, page->after, page->most, error);
	}
	directory = ck_txn_find(txn, page->path, error);
	return directory ? ck_tree_list(txn->tree, directory, page->after, page->most, error)
			 : NULL;
}

GPtrArray *ck_txn_list(ck_txn *txn, const char *path, const char *after, size_t most,
		       GError **error)
{
	return look(txn, list_page, &(struct page){path, after, most}, error);
}

static void *list_trash(ck_txn *txn, void *unused, GError **error)
{
	struct ck_head head = ck_log_head(txn->log);
	g_autoptr(ck_entry) trash = ck_tree_top(txn->tree, &head.root, CK_TRASH, error);

	return trash ? ck_tree_list(txn->tree, trash, "", SIZE_MAX, error) : NULL;
}

GPtrArray *ck_txn_list_trash(ck_txn *txn, GError **error)
{
	return look(txn, list_trash, NULL, error);
}
