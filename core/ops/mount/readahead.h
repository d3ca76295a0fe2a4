/*
 * Fetching what a reader will want next. The window grows with a sequential reader, and runs on
 * into the other files of a directory that is being copied. Random reads fetch nothing more.
 * Thread-safe. Failures are left for the reader to meet.
 */
#pragma once
#include "core/ops/repo.h"

typedef struct ck_readahead ck_readahead;

/* What is known of one file's readers. It starts as zeros. */
struct ck_readers {
	struct ck_cursor {
		uint64_t next, streak, fetched;
	} cursors[4]; /* the last used first */
};

/* The inode number of a name. cp goes through a directory in their order. */
typedef uint64_t ck_number_fn(uint64_t directory, const char *name);

ck_readahead *ck_readahead_new(ck_repo *repo, ck_number_fn *number_of);
void ck_readahead_free(ck_readahead *readahead);

/* Call it before each read. True if the window has reached the end of the file. */
bool ck_readahead_in_file(ck_readahead *readahead, struct ck_readers *readers,
			  const struct ck_content *content, uint64_t offset, size_t size);
/* Call it after such a read of the file `name`, which has `left` bytes still to be read. */
void ck_readahead_past_file(ck_readahead *readahead, const ck_entry *directory, uint64_t number,
			    const char *name, uint64_t left);
