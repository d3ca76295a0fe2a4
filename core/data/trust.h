/* Proving that the repository has all of a file's content. */
#pragma once
#include "core/data/reader.h"

struct ck_trust {
	struct ck_content content;
	uint64_t epoch; /* of the log, from before it was last seen to be whole */
	GBytes *proof;	/* or NULL */
};

/* An empty array of struct ck_trust. */
GArray *ck_trusts_new(void);

typedef bool ck_missing_fn(void *context, const struct ck_id *id, enum ck_kind kind,
			   GError **error);

/*
 * A proof is the packs that the content takes: while they are live it is whole, whatever else
 * became of the log. Each chunk that no live pack has goes to `missing`; without one it fails.
 */
GBytes *ck_content_prove(ck_reader *reader, const struct ck_content *content,
			 ck_missing_fn *missing, void *context, GError **error);
/* False for NULL. */
bool ck_proof_holds(ck_log *log, GBytes *proof);
