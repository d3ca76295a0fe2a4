/* What the parts of `save` share. */
#pragma once
#include "core/ops/assembly.h"
#include "core/ops/save.h"
#include "core/ops/stat_cache.h"

#include <fcntl.h>

#define CK_STATX (STATX_BASIC_STATS | STATX_BTIME)

/* One attempt at a save. */
struct ck_saving {
	ck_repo *repo;
	const struct ck_save_options *options;
	ck_claim *claim;
	ck_stat_cache *stat_cache;
	uid_t user;
	_Atomic uint64_t files, bytes, files_read, bytes_read;
};

/* What proves that a file still holds what it held when it was last read. */
enum ck_evidence {
	CK_EVIDENCE_NONE, /* its filesystem's inode numbers or times cannot be trusted */
	CK_EVIDENCE_CTIME,
	CK_EVIDENCE_BIRTH, /* it is written once; links to it come and go, and move its ctime */
};

/* A regular file in the local directory of an assembly. */
struct ck_source {
	const char *name;
	struct statx status;
	enum ck_evidence evidence;
	ck_entry *entry; /* to be completed */
};

void ck_save_describe(ck_entry *entry, const struct statx *status);
/* Thread-safe. */
bool ck_save_file(struct ck_saving *saving, const ck_assembly *directory, struct ck_source *source,
		  GError **error);
/* Each returns the checkpoint's directory, or the file that it is to hold. */
ck_entry *ck_save_directory(struct ck_saving *saving, const char *path, GError **error);
ck_entry *ck_save_one_file(struct ck_saving *saving, const char *path, const char *name,
			   GError **error);
ck_entry *ck_save_stream(struct ck_saving *saving, const char *name, GError **error);
/* An entry that this process's user owns, and has just changed. */
ck_entry *ck_save_new_entry(const char *name, mode_t mode);
