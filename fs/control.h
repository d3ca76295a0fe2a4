/*
 * How commands talk to a live mount: through an ioctl on one of its directories, so that only those
 * who may use the mount can ask. Nothing here needs FUSE.
 */
#pragma once
#include "core/util/error.h"

#include <jansson.h>
#include <sys/types.h>

/* Where a path lies in a mounted repository. */
typedef struct {
	char *url;
	char **cache_directories; /* NULL-terminated; empty if the mount is another user's */
	char *name;		  /* in the repository; "" is its top */
	char *directory;	  /* the path itself or the nearest directory above, resolved */
	bool offline;
} ck_mounted;

void ck_mounted_free(ck_mounted *mounted);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_mounted, ck_mounted_free)

/* Sets *mounted, to NULL if `path` lies in no ckptfs mount. The path need not exist. */
bool ck_control_locate(const char *path, ck_mounted **mounted, GError **error);
/* Commits what the mount has queued. Call it before reading the repository behind its back. */
bool ck_control_drain(const char *directory, GError **error);
/* Drains, then makes the mount show every commit so far. Call it after changing the repository. */
bool ck_control_sync(const char *directory, GError **error);
/* Seals after all that is queued. EBUSY while a file beneath is open for writing. */
bool ck_control_seal(const char *directory, GError **error);
/* What `ckptfs status --json` prints. Sends no request to the store. */
json_t *ck_control_status(const char *directory, GError **error);
/*
 * Drains, with the files that were closed a moment ago, ahead of an unmount. Gives the mount's
 * process, or 0 if that cannot be seen from here.
 */
bool ck_control_settle(const char *directory, pid_t *daemon, GError **error);

/* Whether a ckptfs mount, alive or not, has its top at this resolved path. */
bool ck_is_mount_point(const char *path);
