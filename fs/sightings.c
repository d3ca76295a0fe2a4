/* What each inode was last seen to be, and whether a new sighting is still the same file. */
#include "core/format/checksum.h"
#include "core/util/clock.h"
#include "fs/inode_table.h"

void ck_sighting_clear(ck_sighting *sighting)
{
	g_clear_pointer(&sighting->entry, ck_entry_unref);
}

static uint64_t stamp_of(const ck_entry *entry)
{
	uint64_t fields[] = {entry->mode & S_IFMT, entry->device, 0, 0, 0, 0};

	if (S_ISLNK(entry->mode))
		fields[2] = ck_checksum(entry->target, strlen(entry->target));
	if (S_ISREG(entry->mode)) {
		fields[2] = ck_checksum(&entry->content.id, sizeof(entry->content.id));
		fields[3] = entry->content.size;
		fields[4] = entry->mtime.tv_sec;
		fields[5] = entry->mtime.tv_nsec;
	}
	return ck_checksum(fields, sizeof(fields));
}

void ck_table_record(ck_inode *inode, const ck_sighting *seen)
{
	bool is_directory = S_ISDIR(seen->entry->mode);
	bool needs_entry = is_directory || inode->open || seen->how != CK_SEEN_IN_SNAPSHOT;
	g_autoptr(ck_entry) old = inode->entry;

	inode->entry = needs_entry ? ck_entry_ref(seen->entry) : NULL;
	inode->epoch = seen->epoch;
	inode->stamp = stamp_of(seen->entry);
	inode->frozen |= is_directory && seen->how != CK_SEEN_LIVE;
	inode->seen_at = ck_clock_steady();
}

ck_sighting ck_inode_recall(ck_inode *inode)
{
	CK_LOCK(&inode->table->lock);
	return (ck_sighting){inode->entry ? ck_entry_ref(inode->entry) : NULL, inode->epoch,
			     CK_SEEN_LIVE};
}

static uint64_t size_of(const ck_inode *inode, const ck_entry *entry)
{
	if (inode->open)
		return ck_file_size(inode->open->file);
	if (S_ISLNK(entry->mode))
		return strlen(entry->target);
	return S_ISDIR(entry->mode) ? 4096 : entry->content.size;
}

struct stat ck_inode_stat(ck_inode *inode, const ck_entry *entry)
{
	CK_LOCK(&inode->table->lock);
	uint64_t size = size_of(inode, entry);
	bool all_hole = S_ISREG(entry->mode) && ck_id_is_zero(&entry->content.id) &&
			!(inode->open && inode->open->written);

	return (struct stat){
		.st_ino = inode->number,
		.st_mode = entry->mode,
		/* For a directory, 1 tells find(1) that the count is not kept. */
		.st_nlink = inode->state == REMOVED ? 0 : MAX(entry->link_count, 1),
		.st_uid = entry->uid,
		.st_gid = entry->gid,
		.st_rdev = entry->device,
		.st_size = (off_t)size,
		.st_blocks = all_hole ? 0 : (blkcnt_t)((size + 511) / 512),
		/* Each write costs a request, so have a new file written in large ones. */
		.st_blksize = !size ? CK_MIB : 128 * CK_KIB,
		.st_atim = entry->has_atime ? entry->atime : entry->mtime,
		.st_mtim = entry->mtime,
		.st_ctim = entry->mtime,
	};
}

static bool has_unsaved_changes(const ck_inode *inode)
{
	return inode->open && ck_file_is_dirty(inode->open->file);
}

static bool is_same_directory(const ck_inode *inode, const ck_sighting *seen)
{
	const struct ck_seal *old = &inode->entry->directory.seal;
	const struct ck_seal *new = &seen->entry->directory.seal;

	if (inode->frozen && !ck_id_equal(&inode->entry->content.id, &seen->entry->content.id))
		return false;
	/* A seal is absorbed when a directory above it is sealed. */
	return old->state == CK_UNSEALED || seen->how == CK_SEEN_IN_SNAPSHOT ||
	       (new->time == old->time && (!inode->frozen || new->state == CK_SEALED));
}

static bool is_same(const ck_inode *inode, const ck_sighting *seen)
{
	if (!seen->entry || inode->spoiled)
		return false;
	if (has_unsaved_changes(inode))
		return S_ISREG(seen->entry->mode);
	return inode->stamp == stamp_of(seen->entry) &&
	       (!S_ISDIR(seen->entry->mode) || is_same_directory(inode, seen));
}

bool ck_table_confirm(ck_inode *inode, const ck_sighting *seen)
{
	if (inode->state != NAMED)
		return false;
	if (inode->parent && !is_same(inode, seen)) {
		ck_table_set_state(inode, SUPERSEDED);
		return false;
	}
	if (!seen->entry || has_unsaved_changes(inode))
		return seen->entry;

	ck_sighting kept = *seen;
	if (kept.how == CK_SEEN_IN_SNAPSHOT && !ck_table_nearest_frozen(inode))
		kept.how = CK_SEEN_LIVE;
	if (inode->parent || S_ISDIR(kept.entry->mode))
		ck_table_record(inode, &kept);
	return true;
}

bool ck_inode_confirm(ck_inode *inode, const ck_sighting *seen)
{
	CK_LOCK(&inode->table->lock);
	return ck_table_confirm(inode, seen);
}

void ck_inode_spoil(ck_inode *inode)
{
	CK_LOCK(&inode->table->lock);
	inode->spoiled = true;
}

void ck_inode_update(ck_inode *inode, const ck_sighting *changed)
{
	CK_LOCK(&inode->table->lock);
	ck_table_record(inode, changed);
}

void ck_inode_thaw(ck_inode *inode)
{
	CK_LOCK(&inode->table->lock);
	for (; inode; inode = inode->parent)
		inode->frozen = false;
}
