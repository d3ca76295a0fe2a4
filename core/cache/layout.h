/*
 * What one cache directory holds, and who may touch it. Every call may block on the disk.
 *
 *     DIR/ckptfs-usage-UID          bytes used and allowed, for all repositories
 *     DIR/REPOSITORY/homes/HOME     plain chunks, each at its offset
 *     DIR/REPOSITORY/favoured/HASH  the homes of one directory's newest checkpoint
 *     DIR/REPOSITORY/state/         other local state, which the cache leaves alone
 */
#pragma once
#include "core/util/error.h"

#include <stdatomic.h>
#include <sys/stat.h>

/* The mode bit that marks a home that was read again after it was filled. */
#define CK_HOME_REUSED S_IXUSR

struct ck_layout {
	char *directory;
	char *repository;
	char *root; /* DIR/REPOSITORY */
	/* Rises while a long task works, so that those who wait can tell it from a hung one. */
	atomic_uint progress;
};

struct ck_home_file {
	char *path;
	uint64_t size; /* on disk */
	int64_t used_at;
	bool reused, favoured;
};

void ck_layout_init(struct ck_layout *layout, const char *directory, const char *repository);
void ck_layout_destroy(struct ck_layout *layout);

/* Makes what is missing. EPERM if another user controls the directory. */
bool ck_layout_prepare(const struct ck_layout *layout, GError **error);
char *ck_layout_state_path(const struct ck_layout *layout);

/* These return -1, and set errno, for anything but a regular file of this user. */
int ck_layout_open_home(const struct ck_layout *layout, uint64_t home, int flags,
			struct stat *status);
int ck_layout_open_usage(const struct ck_layout *layout, int flags);

/* No homes removes the list. */
bool ck_layout_favour(const struct ck_layout *layout, const char *name, GBytes *homes,
		      GError **error);
/* Lists the struct ck_home_file of every repository. */
GArray *ck_layout_scan(struct ck_layout *layout);
bool ck_layout_evict(struct ck_layout *layout, const struct ck_home_file *file, GError **error);
/* Removes this repository's homes, and adds their size to `freed`. */
bool ck_layout_clear(struct ck_layout *layout, uint64_t *freed, GError **error);

static inline uint64_t ck_size_on_disk(const struct stat *status)
{
	return (uint64_t)status->st_blocks * S_BLKSIZE;
}
