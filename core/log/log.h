/*
 * The commit log, and the state that it adds up to. Thread-safe.
 *
 * Commit n is the object log/<n>, created only if absent. base/<n> is the state after commit n,
 * and also the fence: once it exists, the numbers below n may be freed.
 */
#pragma once
#include "core/format/state.h"
#include "core/store/store.h"
#include "core/util/pool.h"

/* Bytes can be damaged on their way, so a read is repeated before the object is blamed. */
#define CK_READ_ATTEMPTS 6

typedef struct ck_log ck_log;

struct ck_head {
	uint64_t seq;
	struct ck_id hash;
	struct ck_id root;
	uint64_t barrier;
	uint64_t own_seq; /* the last commit that this ck_log made */
	/* Counts, in this process, the events after which a chunk may be gone from the index. */
	uint64_t epoch;
	uint64_t foreign_epoch;	  /* the same, less the commits of this ck_log */
	uint64_t pack_version;	  /* likewise, every change to the set of packs */
	uint64_t foreign_version; /* and every change of the root by another writer */
	int64_t confirmed_at;	  /* when the store last said that this is the head; wall clock */
};

enum ck_outcome {
	CK_WON,
	CK_LOST,       /* for good: refresh, and try the next number */
	CK_IN_DOUBT,   /* the store did not answer: append the same bytes again to find out */
	CK_UNKNOWABLE, /* the store's history no longer holds the answer */
};

/* Starts from the state saved in `directories` (NULL-terminated), if any. Sends no request. */
ck_log *ck_log_open(ck_store *store, const struct ck_identity *identity, ck_pool *requests,
		    const char *const *directories);
/* Saves the state too. */
void ck_log_free(ck_log *log);
/* Keeps the state in the local directories, for the next process and for offline use. */
void ck_log_save(ck_log *log);

struct ck_head ck_log_head(ck_log *log);
/*
 * Catches up, unless a catch-up that began at most `max_age` nanoseconds ago succeeded. Concurrent
 * callers share one. Costs one request when nothing is new and the log was used lately.
 */
bool ck_log_refresh(ck_log *log, int64_t max_age, GError **error);
/* Catches up without trusting any clock. Do this before blaming the store for a missing object. */
bool ck_log_recheck(ck_log *log, GError **error);
/* Catches up, and lists the log to prove that no commit is missing from its middle. */
bool ck_log_audit(ck_log *log, GError **error);

/* The state stays still, and the log cannot advance, until it is released: be brief. */
const struct ck_state *ck_log_lock_state(ck_log *log);
void ck_log_unlock_state(ck_log **log);
#define CK_STATE(name, log)                                                                        \
	ck_log *G_PASTE(guard_, __LINE__) __attribute__((cleanup(ck_log_unlock_state))) = (log);   \
	const struct ck_state *name = ck_log_lock_state(G_PASTE(guard_, __LINE__))

/* Live or retired. */
bool ck_log_find_pack(ck_log *log, const struct ck_pack_id *id, struct ck_pack *pack);
/*
 * The packs added since the head had `version`, as struct ck_pack. If that is long ago, or any
 * were removed since, it returns every pack instead, and sets `all`.
 */
GArray *ck_log_packs_since(ck_log *log, uint64_t version, bool *all);
/* Stored bytes of a pack, be it an object or inline in a commit. */
GBytes *ck_log_read_pack(ck_log *log, const struct ck_pack *pack, uint32_t offset, uint32_t size,
			 GError **error);

/* All of an inline pack, verified by its commit's hash. ENOENT once that commit is trimmed. */
GBytes *ck_log_read_inline_pack(ck_log *log, const struct ck_pack *pack, GError **error);

/* Sets the fields that make `commit` the successor of `head`. */
void ck_log_begin(ck_log *log, const struct ck_head *head, struct ck_commit *commit);
/* One append at a time, and none while another is in doubt. Sets `error` unless won or lost. */
enum ck_outcome ck_log_append(ck_log *log, const struct ck_commit *commit, GBytes *object,
			      GError **error);
/* How many other writers committed in the last few seconds. */
unsigned ck_log_rivals(ck_log *log);

/*
 * Whether this commit is in the store's true history. Ask before deleting anything on its word:
 * behind a base it may be a zombie, a freed number that a sleeper used again.
 */
bool ck_log_vouch(ck_log *log, uint64_t seq, const struct ck_id *hash, bool *genuine,
		  GError **error);
/* Stores the present state as a base. */
bool ck_log_write_base(ck_log *log, GError **error);
/* Deletes what the newest base makes needless, but no commit under `age` nanoseconds old. */
bool ck_log_trim(ck_log *log, int64_t age, GError **error);
