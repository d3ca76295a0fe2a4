/*
 * One operation on the tree. It is executed again on each new root until a commit wins, so it
 * carries its intent, changes only its own fields, and checks its preconditions every time.
 *
 * Errors are the ones that the system call would give, and besides: EROFS inside a checkpoint,
 * EPERM for a pin or for writing to a hard link in place, EIO for sealing above a failed write,
 * and ESTALE where the subject of a change to content or attributes has vanished.
 */
#pragma once
#include "core/data/claim.h"
#include "core/format/entry.h"

enum ck_change_kind {
	CK_CREATE,	 /* `entry`, of any type, at `path`; a directory may come filled */
	CK_WRITE,	 /* gives a file `content` and `mtime`, and clears a failed write */
	CK_WRITE_FAILED, /* marks a file, which keeps the directories above from being sealed */
	CK_SET_ATTRIBUTES,
	CK_SET_XATTR,
	CK_UNLINK,
	CK_RMDIR,
	CK_RENAME, /* `path` to `destination` */
	CK_LINK,   /* likewise */
	CK_CLONE,  /* likewise, as an unsealed copy */
	CK_SEAL,
	CK_FORGET, /* moves a sealed checkpoint to the trash, or removes a partial one */
	CK_PIN,
	CK_UNPIN,
	CK_UNDELETE, /* `path` is a name in the trash; `destination` may be NULL for where it was */
	CK_EMPTY_TRASH, /* of all that was deleted before `before` */
};

enum ck_change_flags {
	/*
	 * CK_CREATE: else an existing regular file is left as it is. CK_RENAME: do not replace.
	 * CK_SEAL: refuse checkpoints beneath, which otherwise become part of the new one.
	 */
	CK_EXCLUSIVE = 1 << 0,
	/* CK_CREATE, CK_CLONE, CK_UNDELETE. They belong to this process's user. */
	CK_MAKE_PARENTS = 1 << 1,
	/*
	 * CK_CREATE: seals the directory, with the seal time that `entry` has, if any. CK_RENAME:
	 * seals it too, unless it holds a checkpoint that is older than its present name.
	 */
	CK_THEN_SEAL = 1 << 2,
	CK_THEN_SEAL_PARENT = 1 << 3, /* CK_RENAME: seals the destination's directory */
	CK_BY_FLINK = 1 << 4,	      /* with either */
	/* CK_SET_ATTRIBUTES: which fields count. */
	CK_SET_MODE = 1 << 5,
	CK_SET_UID = 1 << 6,
	CK_SET_GID = 1 << 7,
	CK_SET_MTIME = 1 << 8,
	CK_SET_ATIME = 1 << 9,
	/* CK_SET_XATTR, as in setxattr(2). */
	CK_XATTR_CREATE = 1 << 10,
	CK_XATTR_REPLACE = 1 << 11,
	/* CK_WRITE: it builds on the old contents, so it does not bring back what a write lost. */
	CK_PATCH = 1 << 12,
};

/* Paths are names joined by single slashes, from the top of the repository, which is "". */
struct ck_change {
	enum ck_change_kind kind;
	unsigned flags;
	const char *path;
	const char *destination;
	ck_entry *entry; /* its name is ignored */
	struct ck_content content;
	ck_claim *claim; /* of `content`, or of all that `entry` holds */
	uint32_t mode, uid, gid;
	struct timespec mtime, atime;
	const char *xattr_name;
	GBytes *xattr_value; /* NULL removes it */
	int64_t started;     /* CK_CREATE with a seal: when the work began; wall clock */
	int64_t before;
	/* CK_FORGET: if not 0, the seal's time must be this, so that a policy hits what it saw. */
	int64_t sealed_at;
};

/* What a CK_SET_ATTRIBUTES does to an unshared entry. */
void ck_change_set_attributes(const struct ck_change *change, ck_entry *entry);
/* A time of the wall clock, as entries and changes hold it. */
struct timespec ck_timespec_of(int64_t time);

/* Entries in the trash keep their seal. `target` is their old path, and this their deletion. */
int64_t ck_trash_time(const ck_entry *entry);
