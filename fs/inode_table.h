/* The inside of inodes.h, shared by the table (inodes.c), sightings.c and opens.c. */
#pragma once
#include "core/util/scope.h"
#include "fs/inodes.h"
#include "fs/numbers.h"

struct ck_inodes {
	pthread_mutex_t lock; /* guards the rest, and every inode */
	GHashTable *by_id;
	GHashTable *by_name; /* those that are NAMED */
	GHashTable *superseded;
	GHashTable *writing;
	struct ck_numbers numbers;
	uint64_t last_id;
};

enum state {
	NAMED,
	SUPERSEDED, /* keeps its path, so that the last close wins */
	REMOVED,
};

struct ck_inode {
	ck_inodes *table;
	uint64_t id, number;
	uint64_t references;
	ck_inode *parent;
	char *name; /* of the top, its path */
	ck_entry *entry;
	uint64_t epoch;
	uint64_t stamp; /* of all that the kernel would not notice changing */
	int64_t seen_at;
	struct ck_open *open;
	enum state state;
	bool frozen, spoiled;
};

/* The caller of these holds the table's lock. */
void ck_table_set_state(ck_inode *inode, enum state state);
ck_inode *ck_table_nearest_frozen(ck_inode *inode);
ck_spot ck_table_locate(ck_inode *inode, const char *name);
void ck_table_record(ck_inode *inode, const ck_sighting *seen);
bool ck_table_confirm(ck_inode *inode, const ck_sighting *seen);

/* It may have to wait for uploads. */
void ck_open_free(struct ck_open *open);
