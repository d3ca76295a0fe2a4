/* Committing the head of the queue. */
#include "core/data/nodes.h"
#include "core/txn/private.h"

bool ck_txn_is_outage(const GError *error)
{
	return ck_error_is(error, EHOSTUNREACH) || ck_error_is(error, EACCES);
}

static size_t count_changes(const GPtrArray *batch)
{
	size_t count = 0;

	for (size_t i = 0; i < batch->len; i++)
		count += !((ck_ticket *)batch->pdata[i])->is_barrier;
	return count;
}

/* A write whose data is gone leaves its mark at once, or a seal in the same batch would pass. */
static void mark_lost_write(struct ck_execution *execution, const struct ck_order *write)
{
	struct ck_order mark = *write;

	mark.change.kind = CK_WRITE_FAILED;
	execution->charge = 0;
	if (write->change.kind == CK_WRITE)
		ck_rules_execute(execution, &mark, NULL);
}

/* Executes the batch on the commit's parent. Its changes share `overhead` bytes evenly. */
static ck_nodes *execute(ck_txn *txn, const struct ck_head *head, struct ck_commit *commit,
			 uint64_t overhead, GError **error)
{
	g_autoptr(ck_draft) draft = ck_draft_new(txn->tree, &head->root);
	struct ck_execution execution = {.draft = draft, .now = ck_clock_wall()};
	uint64_t share = overhead / MAX(count_changes(txn->batch), 1);

	for (size_t i = 0; i < txn->batch->len; i++) {
		ck_ticket *ticket = txn->batch->pdata[i];
		ck_claim *claim = ticket->order.change.claim;

		g_clear_error(&ticket->verdict);
		if (ticket->is_barrier)
			continue;
		if (claim && !ck_claim_check(claim, &ticket->verdict)) {
			mark_lost_write(&execution, &ticket->order);
			continue;
		}
		execution.charge = share + (claim ? ck_claim_counters(claim).uploaded : 0);
		if (!ck_rules_execute(&execution, &ticket->order, &ticket->verdict) &&
		    ck_txn_is_outage(ticket->verdict)) {
			g_propagate_error(error, g_steal_pointer(&ticket->verdict));
			return NULL;
		}
	}
	commit->activity = execution.activity;

	g_autoptr(ck_nodes) nodes = ck_nodes_new(txn->writer);
	if (!ck_draft_write(draft, &(struct ck_node_sink){ck_nodes_put, nodes}, &commit->root,
			    error))
		return NULL;
	return g_steal_pointer(&nodes);
}

static size_t measure(ck_txn *txn, const struct ck_commit *commit, const ck_nodes *nodes)
{
	g_autoptr(GBytes) object = ck_commit_seal(&ck_writer_data(txn->writer)->identity, commit);

	return g_bytes_get_size(object) - ck_commit_inline_size(commit) + ck_nodes_size(nodes);
}

static bool build(void *context, const struct ck_head *head, struct ck_commit *commit,
		  GError **error)
{
	ck_txn *txn = context;
	uint64_t spent = ck_writer_overhead(txn->writer) + txn->node_bytes;
	uint64_t charge = spent - MIN(spent, txn->charged);
	g_autoptr(ck_nodes) nodes = execute(txn, head, commit, charge, error);

	/* A commit's own bytes are charged to the next one, but a checkpoint's figure is final. */
	if (nodes && commit->activity.checkpoints) {
		charge += measure(txn, commit, nodes);
		ck_nodes_free(nodes);
		nodes = execute(txn, head, commit, charge, error);
	}
	txn->attempt_parent = *head;
	if (!nodes)
		return false;
	if (ck_id_equal(&commit->root, &head->root))
		return ck_fail(error, EALREADY, "nothing changes");
	if (!ck_nodes_attach(nodes, commit, error))
		return false;
	txn->attempt_nodes = ck_nodes_size(nodes);
	txn->attempt_charge = charge;

	CK_LOCK(&txn->lock);
	txn->attempt_size = txn->batch->len;
	txn->attempt_seq = commit->seq;
	txn->outcome = CK_IN_DOUBT;
	return true;
}

static void settled(void *context, enum ck_outcome outcome)
{
	ck_txn *txn = context;

	CK_LOCK(&txn->lock);
	txn->outcome = outcome;
	if (outcome != CK_WON)
		txn->attempt_seq = 0;
}

static enum ck_outcome last_outcome(ck_txn *txn)
{
	CK_LOCK(&txn->lock);
	return txn->outcome;
}

static GPtrArray *new_tickets(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)ck_ticket_free);
}

static GPtrArray *peek_queue(ck_txn *txn, size_t skipped, size_t most)
{
	GPtrArray *tickets = new_tickets();

	CK_LOCK(&txn->lock);
	for (GList *link = g_list_nth(txn->queue.head, skipped); link && tickets->len < most;
	     link = link->next)
		g_ptr_array_add(tickets, ck_ticket_ref(link->data));
	return tickets;
}

/* A waiter may have been told already, while its change was in doubt. */
static void answer(ck_ticket *ticket, const GError *error)
{
	ck_txn *txn = ticket->txn;

	if (error && ticket->is_posted && txn->rejected)
		txn->rejected(&ticket->order.change, error, txn->context);

	CK_LOCK(&txn->answer_lock);
	if (!ticket->answered && error)
		ticket->error = g_error_copy(error);
	ticket->answered = true;
	pthread_cond_broadcast(&txn->answered);
}

/* Takes `tickets`, which are in queue order, out of the queue. */
static void dequeue(ck_txn *txn, const GPtrArray *tickets, bool ends_attempt)
{
	CK_LOCK(&txn->lock);
	GList *link = txn->queue.head;

	for (size_t i = 0; i < tickets->len; i++) {
		while (link->data != tickets->pdata[i])
			link = link->next;

		GList *found = link;
		link = link->next;
		ck_ticket_free(found->data);
		g_queue_delete_link(&txn->queue, found);
	}
	if (ends_attempt) {
		txn->attempt_seq = 0;
		txn->outcome = CK_LOST;
	}
	g_clear_pointer(&txn->view, ck_draft_free);
}

/* Each ticket gets `error`, or else its own verdict. */
static void finish(ck_txn *txn, const GPtrArray *tickets, const GError *error, bool ends_attempt)
{
	bool any_failed = false;

	dequeue(txn, tickets, ends_attempt);
	for (size_t i = 0; i < tickets->len; i++)
		any_failed = any_failed || error || ((ck_ticket *)tickets->pdata[i])->verdict;
	txn->failures += any_failed;

	/* A barrier that finds nothing queued must come after the rejections before it. */
	for (size_t i = 0; i < tickets->len; i++) {
		ck_ticket *ticket = tickets->pdata[i];

		if (ticket->is_posted)
			answer(ticket, error ? error : ticket->verdict);
	}
	txn->queued -= tickets->len;
	for (size_t i = 0; i < tickets->len; i++) {
		ck_ticket *ticket = tickets->pdata[i];

		if (!ticket->is_posted)
			answer(ticket, error ? error : ticket->verdict);
	}
}

static GPtrArray *select_awaited(const GPtrArray *tickets)
{
	GPtrArray *awaited = new_tickets();

	for (size_t i = 0; i < tickets->len; i++)
		if (!((ck_ticket *)tickets->pdata[i])->is_posted)
			g_ptr_array_add(awaited, ck_ticket_ref(tickets->pdata[i]));
	return awaited;
}

/* Ends the batch, unless it is in doubt. Returns whether none of it is left in the queue. */
static bool conclude(ck_txn *txn, const GError *error)
{
	enum ck_outcome outcome = last_outcome(txn);
	g_autoptr(GPtrArray) awaited = select_awaited(txn->batch);

	if (outcome == CK_IN_DOUBT) {
		g_assert(error);
		g_autoptr(GError) doubt =
			g_error_new(CK_ERROR, error->code, "%s (the change may yet take effect)",
				    error->message);

		for (size_t i = 0; i < awaited->len; i++)
			answer(awaited->pdata[i], doubt);
		return false;
	}

	g_autoptr(GPtrArray) batch = g_steal_pointer(&txn->batch);
	if (outcome == CK_WON) {
		txn->node_bytes += txn->attempt_nodes;
		txn->charged += txn->attempt_charge;
		txn->commits++;
		txn->last_commit_at = ck_clock_wall();
	}
	/* Posted changes were acknowledged, so they are kept while another try could help. */
	bool keeps_posted = outcome == CK_LOST && error && !ck_error_is(error, EBADMSG);
	finish(txn, keeps_posted ? awaited : batch, outcome == CK_WON ? NULL : error, true);
	return !keeps_posted;
}

/* Fails those that somebody waits for behind a batch that is stuck. Returns false. */
static bool turn_away(ck_txn *txn, const GPtrArray *behind, const GError *error)
{
	g_autoptr(GPtrArray) awaited = select_awaited(behind);

	finish(txn, awaited, error, false);
	return false;
}

static bool settle_batch(ck_txn *txn)
{
	g_autoptr(GPtrArray) behind = peek_queue(txn, txn->batch->len, SIZE_MAX);
	g_autoptr(GError) error = NULL;

	if (ck_writer_settle(txn->writer, &error) || last_outcome(txn) != CK_IN_DOUBT) {
		g_clear_error(&error);
		error = g_error_new_literal(CK_ERROR, EIO, "the outcome of a commit was lost");
		conclude(txn, error);
		return true;
	}
	return turn_away(txn, behind, error);
}

/* A batch that changes nothing needs no commit, but its refusals must not rest on an old root. */
static bool commit_changes(ck_txn *txn, GError **error)
{
	g_autoptr(GPtrArray) claims = g_ptr_array_new();

	for (size_t i = 0; i < txn->batch->len; i++)
		if (((ck_ticket *)txn->batch->pdata[i])->order.change.claim)
			g_ptr_array_add(claims,
					((ck_ticket *)txn->batch->pdata[i])->order.change.claim);

	struct ck_proposal proposal = {(ck_claim **)claims->pdata, claims->len, build, settled,
				       txn};
	for (unsigned tries = 0;;) {
		g_autoptr(GError) failure = NULL;

		if (ck_writer_commit(txn->writer, &proposal, &failure))
			return true;
		if ((ck_error_is(failure, ESTALE) ||
		     ck_txn_was_overtaken(txn, &txn->attempt_parent, failure)) &&
		    ++tries < CK_READ_ATTEMPTS)
			continue;
		if (!ck_error_is(failure, EALREADY))
			return ck_fail_with(error, failure);
		if (!ck_log_refresh(txn->log, 0, error))
			return false;
		if (ck_id_equal(&txn->attempt_parent.root, ck_log_head(txn->log).root.bytes))
			return true;
	}
}

bool ck_txn_commit_batch(ck_txn *txn)
{
	g_autoptr(GError) error = NULL;

	CK_LOCK(&txn->batch_lock);
	if (txn->batch && !settle_batch(txn))
		return false;

	txn->batch = peek_queue(txn, 0, CK_BATCH_MAX);
	txn->batch_was_full = txn->batch->len == CK_BATCH_MAX;
	if (count_changes(txn->batch))
		commit_changes(txn, &error);
	if (!txn->batch_was_full)
		return conclude(txn, error);

	/* What must be kept may fill every later batch too, so those behind it would never hear. */
	g_autoptr(GPtrArray) behind = peek_queue(txn, txn->batch->len, SIZE_MAX);
	return conclude(txn, error) || turn_away(txn, behind, error);
}
