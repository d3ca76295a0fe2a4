/* One disk's homes that are open for reading: a bounded number, each for a while. Thread-safe. */
#pragma once
#include "core/cache/disk.h"

typedef struct ck_handles ck_handles;

struct ck_data_range {
	off_t start, end;
};

struct ck_handle {
	int fd;
	bool in_memory; /* on a filesystem that never waits for a disk */
	bool striped;
	size_t block_size;
	/* The struct ck_data_range that hold data, once somebody has asked. Owned by the handle. */
	GArray *_Atomic extents;
};

/* `striped` says that other disks hold parts of each home. */
ck_handles *ck_handles_new(ck_disk *disk, bool striped);
/* The disk must have settled. */
void ck_handles_free(ck_handles *handles);

/* NULL if the home is not there, or the disk does not answer. `size` is the file's, just now. */
struct ck_handle *ck_handles_get(ck_handles *handles, uint64_t home, off_t *size);
struct ck_handle *ck_handle_ref(struct ck_handle *handle);
void ck_handle_unref(struct ck_handle *handle);
typedef struct ck_handle ck_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_handle, ck_handle_unref)

/* Tells eviction that the home was of use, and how many bytes were read from it. */
void ck_handle_note_use(struct ck_handle *handle, uint64_t bytes);
