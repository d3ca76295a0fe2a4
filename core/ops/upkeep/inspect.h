/* Checking packs against the store, past every cache. */
#pragma once
#include "core/ops/verify.h"

/* What is wrong with one pack. */
struct ck_flaw {
	struct ck_pack pack;
	char *problem;
	bool is_gone;
	GHashTable *offsets; /* of its unreadable chunks, each plus one */
};

/* Pack ids to struct ck_flaw. */
GHashTable *ck_flaws_new(void);
/* NULL if the copy's own bytes, and those of its bases if they were read with it, seem sound. */
const char *ck_flaws_of_copy(GHashTable *flaws, const struct ck_chunk *copy);

/* `packs` are struct ck_pack. Those of the tree are always read whole; others by their share. */
bool ck_inspect_packs(ck_repo *repo, const GArray *packs, const struct ck_verify_options *options,
		      GHashTable *flaws, struct ck_verify_report *report, GError **error);
