/*
 * The files and directories that the kernel knows of. Thread-safe; nothing here waits for the
 * store.
 *
 * The kernel trusts its own idea of a file's size and contents, and keeps what is in a checkpoint
 * for good. So when another host replaces either, its inode is superseded: the name gets a new one,
 * and those who have the old one open go on with what they had.
 *
 * A frozen directory is a committed checkpoint, or lies in one. Its entry is a snapshot through
 * which all beneath it is read.
 */
#pragma once
#include "core/ops/mount/file.h"
#include "core/ops/mount/readahead.h"

#include <stdatomic.h>

typedef struct ck_inodes ck_inodes;
typedef struct ck_inode ck_inode;

/* What all who have one file open share. */
struct ck_open {
	ck_file *file;
	struct ck_content content; /* when it was first opened */
	struct ck_readers readers;
	atomic_bool written;
	_Atomic unsigned writers;
	unsigned users; /* guarded by the table's lock */

	pthread_mutex_t
		saving; /* held from the start of a save until its commit; guards the rest */
	bool posted;	/* its creation or a write was queued, and nobody has waited */
};

/* How to find an inode, or a name in it. */
typedef struct {
	char *path;	    /* NULL if it was removed */
	ck_entry *snapshot; /* of the nearest frozen directory at or above it, or NULL */
	const char *within; /* the path from there */
	uint64_t epoch;	    /* the snapshot's */
} ck_spot;

void ck_spot_clear(ck_spot *spot);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ck_spot, ck_spot_clear)

/* An entry, and where it was found. */
typedef struct {
	ck_entry *entry;
	uint64_t epoch; /* of the log, read before the entry was */
	enum {
		CK_SEEN_LIVE,
		CK_SEEN_COMMITTED_SEAL, /* found likewise, and fit to be a snapshot */
		CK_SEEN_IN_SNAPSHOT,
	} how;
} ck_sighting;

void ck_sighting_clear(ck_sighting *sighting);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ck_sighting, ck_sighting_clear)

ck_inodes *ck_inodes_new(const char *top_path, const ck_sighting *top);
void ck_inodes_free(ck_inodes *table);
size_t ck_inodes_count(ck_inodes *table);
/* Those that are not in a snapshot and were seen at or after this time of the steady clock. */
GPtrArray *ck_inodes_seen_since(ck_inodes *table, int64_t time);
/* The path of a file beneath `directory` that is open for writing, or NULL. */
char *ck_inodes_find_writer(ck_inodes *table, const char *directory);

/* Each of the kernel's lookups is a reference too. */
ck_inode *ck_inodes_get(ck_inodes *table, uint64_t id);
void ck_inodes_forget(ck_inodes *table, uint64_t id, uint64_t lookups);
void ck_inode_unref(ck_inode *inode);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_inode, ck_inode_unref)

uint64_t ck_inode_id(const ck_inode *inode);
uint64_t ck_inode_number(ck_inode *inode);
/* NULL for the top. `name` may be NULL. */
ck_inode *ck_inode_parent(ck_inode *inode, char **name);
/* `name` is NULL for the inode itself. */
ck_spot ck_inode_locate(ck_inode *inode, const char *name);
/* As last seen. To save memory, there is no entry for a file in a snapshot. */
ck_sighting ck_inode_recall(ck_inode *inode);
/* False once it is superseded or removed. */
bool ck_inode_is_current(ck_inode *inode);
struct stat ck_inode_stat(ck_inode *inode, const ck_entry *entry);

/* The inode for a name. NULL if it was seen in a snapshot that has since been thawed. */
ck_inode *ck_inode_adopt(ck_inode *parent, const char *name, const ck_sighting *seen);
/* Whether the inode is still what its path leads to, if anything. If not, supersedes it. */
bool ck_inode_confirm(ck_inode *inode, const ck_sighting *seen);
/* For when the kernel's idea of the file has come to differ from ours. */
void ck_inode_spoil(ck_inode *inode);

/* The rest follow this mount's own changes. */
void ck_inode_update(ck_inode *inode, const ck_sighting *changed);
/* The inode and the directories above it are snapshots no more. */
void ck_inode_thaw(ck_inode *inode);
void ck_inode_move(ck_inode *parent, const char *name, ck_inode *to, const char *to_name);
void ck_inode_link(ck_inode *inode, ck_inode *to, const char *to_name, const ck_entry *link);
/* Returns the inode that had the name, if there was one. */
ck_inode *ck_inode_remove(ck_inode *parent, const char *name, const ck_sighting *last);
/* For a removal that was not committed. */
void ck_inode_restore(ck_inode *inode);

/* With a NULL `seen`, it only joins others who have it open, and else returns NULL. */
struct ck_open *ck_inode_open(ck_inode *inode, struct ck_files *files, const ck_sighting *seen,
			      bool writer);
void ck_inode_close(ck_inode *inode, bool writer);
