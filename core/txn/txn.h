/*
 * Group commit. Changes are queued in order, shown at once to this process, and committed in
 * batches; what survives a crash is a prefix of the queue. Thread-safe.
 */
#pragma once
#include "core/data/writer.h"
#include "core/tree/tree.h"
#include "core/txn/change.h"

typedef struct ck_txn ck_txn;
typedef struct ck_ticket ck_ticket;

struct ck_txn_status {
	size_t queued;
	uint64_t commits;
	int64_t last_commit_at; /* wall clock, or 0 */
};

/* Told of a posted change that can never be committed. Must not wait for a commit. */
typedef void ck_rejected_fn(const struct ck_change *change, const GError *error, void *context);

ck_txn *ck_txn_new(ck_writer *writer, ck_tree *tree);
/* Drops what is still queued. */
void ck_txn_free(ck_txn *txn);
/*
 * For a mount: starts a thread that does the committing, so that posted changes go out within a
 * second, are tried again while the store is down, and waiting can be interrupted. Without it,
 * whoever waits commits.
 */
void ck_txn_start(ck_txn *txn, ck_rejected_fn *rejected, void *context);
struct ck_txn_status ck_txn_status(ck_txn *txn);

/*
 * Checks a change against the tree with the queue applied, and queues a copy. Touches the store
 * only to load directories that are not local; refresh first where other hosts' work matters.
 * If the store cannot be reached, a submitted change fails, and a posted one stays queued.
 */
ck_ticket *ck_txn_submit(ck_txn *txn, const struct ck_change *change, GError **error);
bool ck_txn_post(ck_txn *txn, const struct ck_change *change, GError **error);
/* A ticket that is done when all queued so far is. It costs no request if nothing is queued. */
ck_ticket *ck_txn_barrier(ck_txn *txn);

/*
 * True once the change is durable. ETIMEDOUT after `patience` nanoseconds (negative for no limit)
 * leaves the ticket good for another wait. Freeing a ticket does not withdraw its change.
 */
bool ck_ticket_wait(ck_ticket *ticket, int64_t patience, GError **error);
void ck_ticket_free(ck_ticket *ticket);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_ticket, ck_ticket_free)

/* Submits and waits. */
bool ck_txn_apply(ck_txn *txn, const struct ck_change *change, GError **error);

/*
 * The tree with the queue applied. The contents of a directory entry from here may lag the queue,
 * except in a checkpoint that is committed. A queued CK_WRITE's content cannot be read before a
 * barrier or ck_writer_publish().
 */
ck_entry *ck_txn_find(ck_txn *txn, const char *path, GError **error);
/* As ck_tree_list(). */
GPtrArray *ck_txn_list(ck_txn *txn, const char *path, const char *after, size_t most,
		       GError **error);
/* All of the trash, as of the last commit seen, in the order of deletion. */
GPtrArray *ck_txn_list_trash(ck_txn *txn, GError **error);
/* Changes with another process's commit, or a queued change's failure. */
uint64_t ck_txn_foreign_version(ck_txn *txn);
