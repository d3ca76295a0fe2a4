/* Walks a source in one thread and in a fixed order, while others store its files. */
#include "core/ops/saving.h"

#include "core/format/checksum.h"
#include "core/ops/exclude.h"
#include "core/ops/local.h"
#include "core/util/scope.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#define BATCH_FILES 32
#define BATCH_BYTES CK_MIB
/* From this size on, the write pipeline spreads one file over every core. */
#define LARGE_FILE (4 * CK_MIB)
#define LARGE_FILES_AT_ONCE 2
/* Without this, NFS answers from its cache, and a file that another host changed is skipped. */
#define AS_IT_IS_NOW AT_STATX_FORCE_SYNC

struct identity {
	uint64_t device, inode;
};

/* The first name of a file that has more. */
struct link {
	struct identity identity;
	ck_entry *entry;
	uint32_t names_left;
	uint64_t waits; /* the entry is complete once the walk has waited more often than this */
};

struct walk {
	struct ck_saving *saving;
	ck_group *small, *large;
	uint64_t waits;
	GHashTable *links;
	GArray *excludes;
	GArray *own_directories; /* struct identity */
};

/* A directory that is being walked. */
struct visit {
	ck_assembly *assembly;
	const char *relative; /* to the top of the source */
	unsigned depth;	      /* in the repository */
	uint64_t device;
	enum ck_evidence evidence;
	bool is_rocksdb;
	struct batch *batch; /* or NULL; not yet handed over */
};

struct batch {
	struct ck_saving *saving;
	ck_assembly *assembly;
	uint64_t bytes;
	unsigned count;
	struct ck_source files[BATCH_FILES];
};

static struct identity identity_of(const struct statx *status)
{
	return (struct identity){makedev(status->stx_dev_major, status->stx_dev_minor),
				 status->stx_ino};
}

static gboolean identity_equal(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct identity)) == 0;
}

static guint identity_hash(const void *identity)
{
	return ((const struct identity *)identity)->inode;
}

static void link_free(void *link)
{
	ck_entry_unref(((struct link *)link)->entry);
	g_free(link);
}

static enum ck_evidence evidence_on(int fd)
{
	struct statfs filesystem;

	if (fstatfs(fd, &filesystem) != 0)
		return CK_EVIDENCE_NONE;
	switch (filesystem.f_type) {
	/* A write through a mapping need not move any time. */
	case TMPFS_MAGIC:
	case RAMFS_MAGIC:
	case HUGETLBFS_MAGIC:
	/* A different file may get the inode number and times that another one had. */
	case FUSE_SUPER_MAGIC:
	case SQUASHFS_MAGIC:
	case EROFS_SUPER_MAGIC_V1:
	case ISOFS_SUPER_MAGIC:
	case MSDOS_SUPER_MAGIC:
	case EXFAT_SUPER_MAGIC:
		return CK_EVIDENCE_NONE;
	default:
		return CK_EVIDENCE_CTIME;
	}
}

static bool is_rocksdb(const GPtrArray *names)
{
	bool current = false, manifest = false;

	for (unsigned i = 0; i < names->len; i++) {
		current |= strcmp(names->pdata[i], "CURRENT") == 0;
		manifest |= g_str_has_prefix(names->pdata[i], "MANIFEST-");
	}
	return current && manifest;
}

static enum ck_evidence evidence_for(const struct visit *visit, const char *name,
				     const struct statx *status)
{
	const char *suffix = name + strspn(name, "0123456789");

	if (visit->is_rocksdb && visit->evidence == CK_EVIDENCE_CTIME &&
	    (status->stx_mask & STATX_BTIME) && suffix > name &&
	    (strcmp(suffix, ".sst") == 0 || strcmp(suffix, ".blob") == 0))
		return CK_EVIDENCE_BIRTH;
	return visit->evidence;
}

static void note_own_directory(struct walk *walk, const char *path)
{
	struct statx status;

	if (path && statx(AT_FDCWD, path, 0, STATX_INO, &status) == 0) {
		struct identity identity = identity_of(&status);
		g_array_append_val(walk->own_directories, identity);
	}
}

static bool is_own_directory(const struct walk *walk, const struct statx *status)
{
	struct identity identity = identity_of(status);

	for (unsigned i = 0; i < walk->own_directories->len; i++)
		if (identity_equal(&g_array_index(walk->own_directories, struct identity, i),
				   &identity))
			return true;
	return false;
}

static bool store_batch(void *task, GError **error)
{
	g_autofree struct batch *batch = task;
	bool done = true;

	for (unsigned i = 0; done && i < batch->count; i++)
		done = ck_save_file(batch->saving, batch->assembly, &batch->files[i], error);
	return ck_assembly_release(batch->assembly, done, error);
}

static bool hand_over(struct walk *walk, struct visit *visit, GError **error)
{
	struct batch *batch = g_steal_pointer(&visit->batch);

	if (batch)
		ck_group_run(batch->bytes >= LARGE_FILE ? walk->large : walk->small, store_batch,
			     batch);
	return ck_group_check(walk->small, error) && ck_group_check(walk->large, error);
}

static bool wait_for_files(struct walk *walk, GError **error)
{
	walk->waits++;
	return ck_group_wait(walk->small, error) && ck_group_wait(walk->large, error);
}

static bool add_file(struct walk *walk, struct visit *visit, ck_entry *entry,
		     const struct statx *status, GError **error)
{
	if (!visit->batch) {
		visit->batch = g_new(struct batch, 1);
		visit->batch->saving = walk->saving;
		visit->batch->assembly = ck_assembly_hold(visit->assembly);
		visit->batch->bytes = visit->batch->count = 0;
	}

	struct batch *batch = visit->batch;
	batch->files[batch->count++] = (struct ck_source){
		entry->name, *status, evidence_for(visit, entry->name, status), entry};
	batch->bytes += status->stx_size;
	return (batch->count < BATCH_FILES && batch->bytes < BATCH_BYTES) ||
	       hand_over(walk, visit, error);
}

static bool read_special(int directory, ck_entry *entry, GError **error)
{
	if (S_ISLNK(entry->mode)) {
		char target[CK_TARGET_MAX + 1];
		ssize_t size = readlinkat(directory, entry->name, target, CK_TARGET_MAX);
		if (size < 0)
			return ck_fail_errno(error, "cannot read it");
		entry->target = g_strndup(target, size);
	}
	return ck_local_read_xattrs((struct ck_local){directory, entry->name}, &entry->xattrs,
				    error);
}

static bool add_link(struct walk *walk, struct visit *visit, const char *name, struct link *first,
		     GError **error)
{
	if (first->waits == walk->waits &&
	    !(hand_over(walk, visit, error) && wait_for_files(walk, error)))
		return false;

	g_autoptr(ck_entry) entry = ck_entry_copy(first->entry, name);
	ck_assembly_add(visit->assembly, entry);
	walk->saving->bytes += entry->content.size;
	ck_progress_add(walk->saving->options->progress, 1, entry->content.size);
	if (!--first->names_left)
		g_hash_table_remove(walk->links, first);
	return true;
}

/* The id comes from the path, not the inode, so that equal trees are stored alike. */
static void note_first_link(struct walk *walk, const struct visit *visit, ck_entry *entry,
			    const struct statx *status)
{
	g_autofree char *path = ck_path_join(visit->relative, entry->name);
	struct link *link = g_new(struct link, 1);

	entry->link_id = ck_checksum(path, strlen(path)) | 1;
	entry->link_count = status->stx_nlink;
	*link = (struct link){identity_of(status), ck_entry_ref(entry), status->stx_nlink - 1,
			      walk->waits};
	g_hash_table_add(walk->links, link);
}

static bool add_leaf(struct walk *walk, struct visit *visit, const char *name,
		     const struct statx *status, GError **error)
{
	struct identity identity = identity_of(status);
	bool linked = status->stx_nlink > 1;
	struct link *first = linked ? g_hash_table_lookup(walk->links, &identity) : NULL;

	walk->saving->files++;
	if (first)
		return add_link(walk, visit, name, first, error);

	g_autoptr(ck_entry) entry = ck_entry_new(name, status->stx_mode);
	ck_assembly_add(visit->assembly, entry);
	if (linked)
		note_first_link(walk, visit, entry, status);
	if (S_ISREG(entry->mode))
		return add_file(walk, visit, entry, status, error);

	ck_save_describe(entry, status);
	ck_progress_add(walk->saving->options->progress, 1, 0);
	return read_special(visit->assembly->fd, entry, error) ||
	       ck_fail_within(error, "%s/%s: ", visit->assembly->path, name);
}

static bool walk_directory(struct walk *walk, struct visit *visit, GError **error);

static bool add_directory(struct walk *walk, struct visit *parent, const char *name,
			  const struct statx *status, GError **error)
{
	g_autoptr(ck_entry) entry = ck_entry_new(name, status->stx_mode);
	g_autofree char *relative = ck_path_join(parent->relative, name);
	struct visit visit = {
		.assembly = ck_assembly_enter(parent->assembly, entry),
		.relative = relative,
		.depth = parent->depth + 1,
		.device = identity_of(status).device,
		.evidence = parent->evidence,
	};

	ck_save_describe(entry, status);
	int fd = visit.assembly->fd =
		openat(parent->assembly->fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd >= 0 && visit.device != parent->device)
		visit.evidence = evidence_on(fd);
	return walk_directory(walk, &visit, error);
}

static bool add_name(struct walk *walk, struct visit *visit, const char *name, GError **error)
{
	const char *path = visit->assembly->path;
	struct statx status;

	if (ck_excludes_match(walk->excludes, visit->relative, name, false))
		return true;
	if (statx(visit->assembly->fd, name, AT_SYMLINK_NOFOLLOW | AS_IT_IS_NOW, CK_STATX,
		  &status) != 0)
		return ck_fail_errno(error,
				     errno == ENOENT ? "%s/%s: it vanished during the save"
						     : "%s/%s: cannot examine it",
				     path, name);
	if (visit->depth >= CK_DEPTH_MAX)
		return ck_fail(error, ELOOP, "a path in the repository may be at most %d deep: %s",
			       CK_DEPTH_MAX, path);

	if (S_ISSOCK(status.stx_mode))
		g_warning("%s/%s is a socket, and is left out", path, name);
	else if (!S_ISDIR(status.stx_mode))
		return add_leaf(walk, visit, name, &status, error);
	else if (ck_excludes_match(walk->excludes, visit->relative, name, true))
		return true;
	else if (is_own_directory(walk, &status))
		g_warning("%s/%s is the repository or its cache, and is left out", path, name);
	else
		return hand_over(walk, visit, error) &&
		       add_directory(walk, visit, name, &status, error);
	return true;
}

static bool add_names(struct walk *walk, struct visit *visit, GError **error)
{
	ck_assembly *assembly = visit->assembly;
	if (assembly->fd < 0)
		return ck_fail_errno(error, "%s: cannot open it", assembly->path);

	g_autoptr(GPtrArray) names = ck_local_list(assembly->fd, error);
	if (!names || !ck_local_read_xattrs((struct ck_local){.fd = assembly->fd},
					    &assembly->entry->xattrs, error))
		return ck_fail_within(error, "%s: ", assembly->path);

	visit->is_rocksdb = is_rocksdb(names);
	for (unsigned i = 0; i < names->len; i++)
		if (!ck_progress_check(walk->saving->options->progress, error) ||
		    !add_name(walk, visit, names->pdata[i], error))
			return false;
	return hand_over(walk, visit, error);
}

/* Lets go of the visit's assembly. */
static bool walk_directory(struct walk *walk, struct visit *visit, GError **error)
{
	bool done = add_names(walk, visit, error);

	if (visit->batch) {
		ck_assembly_release(visit->assembly, false, NULL);
		g_free(visit->batch);
	}
	return ck_assembly_release(visit->assembly, done, error);
}

static bool walk_source(struct walk *walk, const char *path, ck_entry *top, GError **error)
{
	struct ck_saving *saving = walk->saving;
	CK_AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statx status;

	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, CK_STATX, &status) != 0)
		return ck_fail_errno(error, "cannot read %s", path);
	if (is_own_directory(walk, &status))
		return ck_fail(error, EINVAL, "%s is the repository or its cache", path);
	ck_save_describe(top, &status);

	struct visit visit = {
		.assembly = ck_assembly_top(
			saving->repo, saving->options->dry_run ? NULL : saving->claim, top, path),
		.relative = "",
		.depth = 1,
		.device = identity_of(&status).device,
		.evidence = evidence_on(fd),
	};
	for (const char *at = saving->options->name; *at; at++)
		visit.depth += *at == '/';
	visit.assembly->fd = g_steal_fd(&fd);
	return walk_directory(walk, &visit, error) && wait_for_files(walk, error);
}

ck_entry *ck_save_directory(struct ck_saving *saving, const char *path, GError **error)
{
	/* Twice the cores, since these threads also wait for the source's disk. */
	unsigned threads = 2 * saving->repo->data.cores;
	g_autoptr(ck_entry) top = ck_entry_new("", S_IFDIR);
	g_autoptr(ck_pool) small_pool = ck_pool_new(threads);
	g_autoptr(ck_pool) large_pool = ck_pool_new(MIN(threads, LARGE_FILES_AT_ONCE));
	g_autoptr(ck_group) small = ck_group_new(small_pool, MIN(4 * threads, 128));
	g_autoptr(ck_group) large = ck_group_new(large_pool, 2 * LARGE_FILES_AT_ONCE);
	g_autoptr(GHashTable) links =
		g_hash_table_new_full(identity_hash, identity_equal, link_free, NULL);
	g_autoptr(GArray) own_directories = g_array_new(false, false, sizeof(struct identity));
	g_autoptr(GArray) excludes = ck_excludes_new(saving->options->excludes, path);
	struct walk walk = {saving, small, large, 0, links, excludes, own_directories};

	note_own_directory(&walk, ck_store_directory(saving->repo->data.store));
	for (const char *const *at = saving->options->cache_directories; at && *at; at++)
		note_own_directory(&walk, *at);
	return walk_source(&walk, path, top, error) ? g_steal_pointer(&top) : NULL;
}

ck_entry *ck_save_one_file(struct ck_saving *saving, const char *path, const char *name,
			   GError **error)
{
	/* The source itself may be a symlink. */
	g_autofree char *real = realpath(path, NULL);
	CK_AUTO_FD int fd = real ? open(real, O_PATH | O_CLOEXEC) : -1;
	g_autoptr(ck_entry) entry = ck_entry_new(name, S_IFREG);
	struct ck_source source = {.entry = entry};

	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AS_IT_IS_NOW, CK_STATX, &source.status) != 0) {
		ck_set_errno_error(error, "cannot read %s", path);
		return NULL;
	}
	source.name = real;
	source.evidence = evidence_on(fd);
	ck_progress_expect(saving->options->progress, 1, source.status.stx_size);

	ck_assembly here = {.fd = AT_FDCWD, .path = ""};
	return ck_save_file(saving, &here, &source, error) ? g_steal_pointer(&entry) : NULL;
}
