/* A name in a directory, with all that is known of it. */
#pragma once
#include "core/format/content.h"
#include "core/util/io.h"

#include <sys/stat.h>

#define CK_NAME_MAX 255
#define CK_TARGET_MAX 4095
#define CK_DEPTH_MAX 512 /* of a path, and of a saved tree */
#define CK_TREE_DEPTH_MAX (2 * CK_DEPTH_MAX + 1)
#define CK_XATTRS_MAX (128 * CK_KIB) /* all names and values of one entry */

enum ck_seal_state {
	CK_UNSEALED,
	CK_SEALED,
	CK_PARTIAL,
};

struct ck_totals {
	uint64_t files; /* everything but directories */
	uint64_t bytes; /* of regular files */
	uint64_t directories;
	uint64_t checkpoints; /* sealed or partial */
	uint64_t pins;
	uint64_t failed_writes;
};

/* What `list` shows. Checkpoints do not nest: sealing a directory absorbs those beneath it. */
struct ck_seal {
	enum ck_seal_state state;
	bool pinned;
	bool by_flink;
	int64_t time; /* nanoseconds since 1970; orders the children of one directory */
	int64_t duration;
	uint64_t files, bytes, uploaded;
};

struct ck_directory {
	uint64_t children;
	struct ck_totals totals; /* of all beneath it */
	struct ck_seal seal;
	int64_t created;	/* when it got its name; 0 if it came with a saved tree */
	int64_t last_event;	/* no child was created or sealed later */
	uint64_t uploaded;	/* for all that was ever written beneath it */
	uint64_t uploaded_mark; /* `uploaded` when Flink last sealed a child */
};

/* Counted. An entry that has been shared is immutable: change a copy. */
typedef struct ck_entry {
	char *name;
	uint32_t mode, uid, gid;
	struct timespec mtime;
	struct timespec atime; /* if has_atime; else it reads as mtime */
	bool has_atime;
	bool write_failed;
	struct ck_content content; /* of a directory: only the id, of its top node */
	uint64_t device;
	/* Of a symlink. A checkpoint's name before a sealing rename; in the trash, its path. */
	char *target;
	GBytes *xattrs; /* or NULL; see xattrs.h */
	/* Nonzero for hard links: names in one checkpoint with the same id and content. */
	uint64_t link_id;
	uint32_t link_count;
	struct ck_directory directory;
} ck_entry;

ck_entry *ck_entry_new(const char *name, uint32_t mode);
/* An unshared copy, renamed unless `name` is NULL. */
ck_entry *ck_entry_copy(const ck_entry *entry, const char *name);
ck_entry *ck_entry_ref(ck_entry *entry);
void ck_entry_unref(ck_entry *entry);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_entry, ck_entry_unref)
/* An empty array that owns the entries put in it. */
GPtrArray *ck_entries_new(void);

static inline bool ck_entry_is_checkpoint(const ck_entry *entry)
{
	return entry->directory.seal.state != CK_UNSEALED;
}

/* What the entry adds to the totals of the directories above it. */
struct ck_totals ck_entry_totals(const ck_entry *entry);
void ck_totals_add(struct ck_totals *totals, struct ck_totals more);
void ck_totals_subtract(struct ck_totals *totals, struct ck_totals less);

/* EINVAL for "", ".", ".." and names with a slash; ENAMETOOLONG past the limit. */
bool ck_name_check(const char *name, GError **error);

void ck_entry_encode(GByteArray *out, const ck_entry *entry);
/* Never NULL, but meaningless if `in` has failed. */
ck_entry *ck_entry_decode(struct ck_wire *in);
