/* Files on this host, as `save` and `restore` meet them. Symlinks are never followed. */
#pragma once
#include "core/format/entry.h"

#include <stdatomic.h>

/* An open file; or, if `name` is set, that name in the open directory `fd`. */
struct ck_local {
	int fd;
	const char *name;
};

/* What this user may not restore, or this filesystem cannot hold. */
struct ck_losses {
	_Atomic uint64_t owners, modes, xattrs, links, devices;
};

/* The names in a directory, sorted, without "." and "..". */
GPtrArray *ck_local_list(int directory, GError **error);
/* Removes a name, if it exists, with all beneath it. Stops, with EBUSY, at a mount point. */
bool ck_local_remove(int directory, const char *name, GError **error);
/* Opens a directory, and lets its owner read, write and search it. -1, with errno, if it fails. */
int ck_local_open_writable(int directory, const char *name);
bool ck_local_is_mount_point(int fd);

/* Sets *xattrs to NULL if there are none. */
bool ck_local_read_xattrs(struct ck_local file, GBytes **xattrs, GError **error);
/*
 * Gives a file the entry's owner, extended attributes, mode and times. Unless the file is `bare`,
 * the attributes that the entry lacks are removed.
 */
bool ck_local_apply(struct ck_local file, const ck_entry *entry, bool bare,
		    struct ck_losses *losses, GError **error);
