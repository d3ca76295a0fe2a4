/*
 * An open file: stored content with changes laid over it. Sequential writes stream into the write
 * pipeline; scattered ones wait in memory, then in a scratch file, and only the ranges that they
 * changed are chunked again. Thread-safe. Once a change has failed, every call fails likewise.
 */
#pragma once
#include "core/ops/repo.h"

typedef struct ck_file ck_file;

/* What the open files of one mount share. Start with `memory` 0. */
struct ck_files {
	ck_repo *repo;
	_Atomic uint64_t memory; /* written, and neither streamed nor in a scratch file */
};

/*
 * `content` was in the tree when the log had `epoch`. Unless it is `committed` it may be a queued
 * write's, and the queue is drained before it is first read.
 */
ck_file *ck_file_new(struct ck_files *files, const struct ck_content *content, uint64_t epoch,
		     bool committed);
/* Drops what was not saved. */
void ck_file_free(ck_file *file);

/* These three never wait. */
uint64_t ck_file_size(const ck_file *file);
bool ck_file_is_dirty(const ck_file *file);
/* For a file that has lost its name: its writes stay local as long as there is room. */
void ck_file_orphan(ck_file *file);

/* The range, cut at the file's end, as GBytes in order. */
GPtrArray *ck_file_read(ck_file *file, uint64_t offset, size_t size, GError **error);
/* As lseek(2) with SEEK_DATA or SEEK_HOLE. */
bool ck_file_seek(ck_file *file, uint64_t *offset, bool to_data, GError **error);

/* Waits while uploads lag. */
bool ck_file_write(ck_file *file, uint64_t offset, const void *bytes, size_t size, GError **error);
bool ck_file_truncate(ck_file *file, uint64_t size, GError **error);
/* As fallocate(2): the range becomes a hole if `zero`, and the file grows to hold it if `grow`. */
bool ck_file_allocate(ck_file *file, uint64_t offset, uint64_t size, bool zero, bool grow,
		      GError **error);
/* Copies at most *size bytes and says how many. Stored data is shared, and not moved. */
bool ck_file_copy(ck_file *file, uint64_t offset, ck_file *source, uint64_t source_offset,
		  uint64_t *size, GError **error);

struct ck_file_version {
	struct ck_content content;
	ck_claim *claim;
	bool rewritten; /* the file was emptied since the last version */
};

/* Queues the CK_WRITE. It must not use the file, except for the calls that never wait. */
typedef bool ck_queue_fn(const struct ck_file_version *version, void *context, GError **error);

/* Stores the file's changes, if it has any, and hands the result to `queue`. */
bool ck_file_save(ck_file *file, ck_queue_fn *queue, void *context, GError **error);
/* Says that the queued version was not committed. */
void ck_file_fail(ck_file *file, const GError *failure);
