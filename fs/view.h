/* The repository as one mount sees it: what each inode is now, and when to ask the store. */
#pragma once
#include "core/util/clock.h"
#include "fs/failures.h"
#include "fs/inodes.h"
#include "fs/mount.h"

/* What the kernel shows is at most a second old: it may keep for this long what was this old. */
#define CK_MAX_AGE (500 * CK_MILLISECOND)

typedef struct ck_view {
	ck_repo *repo;
	const struct ck_mount_options *options;
	ck_inodes *inodes;
	struct ck_files files;
	struct ck_failures failures;
	ck_chores *chores;
	/*
	 * Keeps the inodes in step with the queue: held for writing to queue a change and apply it
	 * to them, and for reading to find an entry and tell them. Never held across a commit or a
	 * refresh, and not needed in a snapshot. It comes after an open file's locks.
	 */
	pthread_rwlock_t lock;
	_Atomic int64_t doubted_at, excused_at; /* see ck_view_is_in_doubt() */
	/* Of the opens that were just sent back to look their name up again, by thread. */
	_Atomic uint64_t reopening[256];
} ck_view;

ck_view *ck_view_new(ck_repo *repo, const struct ck_mount_options *options, GError **error);
void ck_view_free(ck_view *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_view, ck_view_free)

/* Does nothing offline. */
bool ck_view_refresh(ck_view *view, int64_t max_age, GError **error);

/*
 * A checkpoint is read without any request, so the directories on the way to one are shown as last
 * seen. The kernel asks about them in the same way when a program only wants their attributes.
 * This is true, once, if no read of a checkpoint has excused such an answer: time to refresh.
 */
bool ck_view_is_in_doubt(ck_view *view);
void ck_view_excuse(ck_view *view);

/* These refresh as far as the mount's promises need. */
ck_inode *ck_view_lookup(ck_view *view, ck_inode *parent, const char *name, ck_sighting *seen,
			 GError **error);
bool ck_view_stat(ck_view *view, ck_inode *inode, ck_sighting *seen, GError **error);
/* `access` is as O_ACCMODE gives it. ESTALE makes the kernel's `thread` look the name up again. */
struct ck_open *ck_view_open(ck_view *view, ck_inode *inode, int access, pid_t thread,
			     GError **error);

/* The rest never refresh. This one checks the inode against the tree. */
bool ck_view_look(ck_view *view, ck_inode *inode, ck_sighting *seen, GError **error);
/* As last seen, which spares that. */
bool ck_view_recall(ck_view *view, ck_inode *inode, ck_sighting *seen, GError **error);

/* Returns false to stop. It owns `inode`. */
typedef bool ck_child_fn(ck_inode *inode, const ck_sighting *seen, void *context);

/* Visits up to `most` children with names above `after`. */
bool ck_view_list(ck_view *view, ck_inode *directory, const char *after, size_t most,
		  ck_child_fn *visit, void *context, GError **error);

/* These need the lock, unless the spot has a snapshot. */
bool ck_view_find(ck_view *view, const ck_spot *spot, ck_sighting *seen, GError **error);
/* Changes go by path, so ESTALE if the inode's checkpoint is no longer the one at its path. */
bool ck_view_check_checkpoint(ck_view *view, ck_inode *inode, GError **error);
/* The state of the checkpoint that holds `path`, which is not counted itself. */
enum ck_seal_state ck_view_seal_above(ck_view *view, const char *path);
