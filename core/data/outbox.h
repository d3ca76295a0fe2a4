/* Chunks on their way into the log: packed, uploaded, and kept until a commit adds them. */
#pragma once
#include "core/data/data.h"
#include "core/data/packer.h"

/* A pack up to this size rides in its commit, which saves a request. */
#define CK_INLINE_MAX (128 * CK_KIB)

typedef struct ck_outbox ck_outbox;

struct ck_outgoing {
	struct ck_chunk chunk; /* gets its pack, offset and stored size */
	struct ck_span payload;
	bool duplicate; /* set if the outbox had the chunk already; `chunk` is then that copy */
};

/* `chunk` as anything but a delta. `scratch` has room for `plain`, and outlives the result. */
struct ck_outgoing ck_outgoing_whole(const struct ck_chunk *chunk, struct ck_span plain,
				     uint8_t *scratch);

struct ck_outbox_status {
	uint64_t unsent_bytes;
	size_t uploaded_packs;	/* that await a commit */
	uint64_t trailer_bytes; /* ever */
	uint64_t losses;	/* packs that will never be added, ever */
};

/* Thread-safe. `uploaded`, if set, runs after each upload. */
ck_outbox *ck_outbox_new(const struct ck_data *data, unsigned uploads, void (*uploaded)(void *),
			 void *context);
/* Waits for the uploads under way, and for their callbacks. */
void ck_outbox_drain(ck_outbox *outbox);
void ck_outbox_free(ck_outbox *outbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_outbox, ck_outbox_free)

/* Packs them side by side. Waits while uploads lag. */
void ck_outbox_put(ck_outbox *outbox, enum ck_kind kind, struct ck_outgoing *items, size_t count);
/* Finds a chunk that is not a delta. */
bool ck_outbox_find(ck_outbox *outbox, const struct ck_id *id, struct ck_chunk *chunk);
bool ck_outbox_has_pack(ck_outbox *outbox, const struct ck_pack_id *id);
struct ck_outbox_status ck_outbox_status(ck_outbox *outbox);
/* False, with the store's error, if an upload has failed since *mark, which it moves on. */
bool ck_outbox_check(ck_outbox *outbox, uint64_t *mark, GError **error);
/* Waits until all that was put so far is ready for a commit; small packs as inline, if allowed. */
bool ck_outbox_flush(ck_outbox *outbox, bool allow_inline, GError **error);

/* Adds the packs that are ready. Those born before the log's barrier are lost instead. */
void ck_outbox_load(ck_outbox *outbox, struct ck_commit *commit);
/* For an outbox that serves one commit: fails if any pack was ever lost, with ESTALE if barred. */
bool ck_outbox_load_all(ck_outbox *outbox, struct ck_commit *commit, GError **error);
/* Forgets the packs that `commit` adds: they are in the log, or else they count as lost. */
void ck_outbox_unload(ck_outbox *outbox, const struct ck_commit *commit, bool won);

/* The birth to give a new pack. */
uint64_t ck_pack_birth_now(ck_log *log);
