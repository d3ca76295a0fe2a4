/* Serving a repository through FUSE. */
#pragma once
#include "core/ops/mount/chores.h"

struct ck_mount_options {
	const char *url; /* if it is a path, an absolute one */
	const char *const *cache_directories;
	const char *mount_point; /* resolved */
	const char *subdir;	 /* the path in the repository that is the mount's top */
	bool read_only, async, no_xattr;
	bool shared;			   /* other users may come in */
	const char *const *kernel_options; /* NULL-terminated; handed to libfuse */
	const GPtrArray *seal_rules;
	struct ck_chores_options chores;
	void (*ready)(void *context); /* called once the mount is usable */
	void *context;
};

/*
 * Returns after an unmount, or SIGINT, SIGTERM or SIGHUP. Fails if queued changes were lost.
 * The repository is then fit only to be freed.
 */
bool ck_mount_run(ck_repo *repo, const struct ck_mount_options *options, GError **error);
