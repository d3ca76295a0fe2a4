/* Finding damage, naming what it reaches, and healing what can be healed. */
#pragma once
#include "core/ops/progress.h"
#include "core/ops/repo.h"

struct ck_verify_options {
	const char *path;  /* "" is the whole repository, with its trash */
	double read_share; /* of the packs, 0 to 1, whose chunks are read and hashed again */
	bool repair;
	struct ck_progress *progress;
};

struct ck_damage {
	char *checkpoint; /* NULL outside any */
	char *path;	  /* in the repository; NULL for a damaged object, which `problem` names */
	bool in_trash;
	char *problem;
};

struct ck_verify_report {
	uint64_t checkpoints, files, packs;
	uint64_t bytes_read;
	uint64_t chunks_healed, packs_retired;
	GPtrArray *damage; /* struct ck_damage; after a repair, what remains */
};

/* Succeeds if the check ran to its end, whatever it found. The caller frees report->damage. */
bool ck_verify(ck_repo *repo, const struct ck_verify_options *options,
	       struct ck_verify_report *report, GError **error);
