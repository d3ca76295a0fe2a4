/* The queue, shared by its front (txn.c) and the code that commits it (batch.c). */
#pragma once
#include "core/data/commit.h"
#include "core/txn/rules.h"
#include "core/txn/txn.h"
#include "core/util/clock.h"
#include "core/util/scope.h"

#include <stdatomic.h>

#define CK_BATCH_MAX 4096

struct ck_ticket {
	ck_txn *txn;
	atomic_uint references;
	struct ck_order order;
	bool is_barrier, is_posted;
	GError *verdict; /* of the last attempt to commit it; the committer's own */

	/* Guarded by the txn's answer lock. */
	bool answered;
	GError *error;
};

struct ck_txn {
	ck_writer *writer;
	ck_tree *tree;
	ck_log *log;
	ck_rejected_fn *rejected;
	void *context;
	pthread_t thread;
	bool has_thread;
	_Atomic size_t queued;
	_Atomic uint64_t failures, commits;
	_Atomic int64_t last_commit_at;

	pthread_mutex_t lock; /* guards this group; may be held while a directory loads */
	pthread_cond_t stirred;
	GQueue queue;
	int64_t due_at; /* when the thread should commit; steady clock */
	bool stopping;
	ck_draft *view; /* the queue laid over `view_root`, or NULL */
	struct ck_id view_root;
	size_t attempt_size;  /* the last attempt carried this many from the queue's head */
	uint64_t attempt_seq; /* under this number; 0 once it has lost */
	enum ck_outcome outcome;

	pthread_mutex_t answer_lock;
	pthread_cond_t answered;

	pthread_mutex_t batch_lock; /* held by whoever commits; guards this group */
	GPtrArray *batch;	    /* kept while its attempt is in doubt */
	bool batch_was_full;
	uint64_t node_bytes; /* of the commits won */
	uint64_t charged;    /* how much of those and the writer's overhead is accounted for */
	struct ck_head attempt_parent;
	uint64_t attempt_nodes, attempt_charge;
};

ck_ticket *ck_ticket_ref(ck_ticket *ticket);
/* Commits the head of the queue and answers its tickets. False if posted changes must wait. */
bool ck_txn_commit_batch(ck_txn *txn);
/* Whether the error is the store's, so that another try may do better. */
bool ck_txn_is_outage(const GError *error);
/* Whether what seems damage may only mean that the old root of `head` was compacted away. */
bool ck_txn_was_overtaken(ck_txn *txn, const struct ck_head *head, const GError *error);
