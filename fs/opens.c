/* Who has which file open. */
#include "fs/inode_table.h"

void ck_open_free(struct ck_open *open)
{
	ck_file_free(open->file);
	g_free(open);
}

static struct ck_open *new_open(struct ck_files *files, const ck_sighting *seen)
{
	struct ck_open *open = g_new(struct ck_open, 1);

	*open = (struct ck_open){
		.file = ck_file_new(files, &seen->entry->content, seen->epoch,
				    seen->how == CK_SEEN_IN_SNAPSHOT),
		.content = seen->entry->content,
		.saving = PTHREAD_MUTEX_INITIALIZER,
	};
	return open;
}

struct ck_open *ck_inode_open(ck_inode *inode, struct ck_files *files, const ck_sighting *seen,
			      bool writer)
{
	CK_LOCK(&inode->table->lock);
	if (!inode->open && !seen)
		return NULL;
	if (!inode->open)
		inode->open = new_open(files, seen);
	inode->open->users++;
	if (writer && inode->open->writers++ == 0)
		g_hash_table_add(inode->table->writing, inode);
	inode->references++;
	return inode->open;
}

void ck_inode_close(ck_inode *inode, bool writer)
{
	ck_inodes *table = inode->table;
	struct ck_open *unused = NULL;

	pthread_mutex_lock(&table->lock);
	if (writer && --inode->open->writers == 0)
		g_hash_table_remove(table->writing, inode);
	if (--inode->open->users == 0)
		unused = g_steal_pointer(&inode->open);
	pthread_mutex_unlock(&table->lock);
	ck_inode_unref(inode);
	g_clear_pointer(&unused, ck_open_free);
}

char *ck_inodes_find_writer(ck_inodes *table, const char *directory)
{
	GHashTableIter writers;
	ck_inode *inode;

	CK_LOCK(&table->lock);
	g_hash_table_iter_init(&writers, table->writing);
	while (g_hash_table_iter_next(&writers, (void **)&inode, NULL)) {
		g_auto(ck_spot) spot = ck_table_locate(inode, NULL);

		if (spot.path && ck_path_is_beneath(spot.path, directory))
			return g_steal_pointer(&spot.path);
	}
	return NULL;
}
