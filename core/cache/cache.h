/*
 * Plain chunks on local disks: one sparse file per home and directory, with rendezvous hashing to
 * pick the directory for each stripe. A hole, a torn write and a bad disk all fail the checksum and
 * count as a miss, so there is no database, reads take no lock, and processes share it.
 * Thread-safe. Reads and writes never fail, and wait only briefly for a sick disk: they miss, or
 * are dropped.
 */
#pragma once
#include "core/format/home.h"
#include "core/util/error.h"

typedef struct ck_cache ck_cache;

struct ck_cache_options {
	const char *const *directories; /* NULL-terminated; none gives a cache that always misses */
	uint64_t size; /* of each directory; 0 is the size last given, or 100 GiB */
	/* With no store to turn to: wait a minute for a slow disk, and keep trying a bad one. */
	bool patient;
};

struct ck_cache_item {
	struct ck_place place;
	uint8_t *bytes; /* place.size of them */
	bool found;
};

struct ck_cache_disk_status {
	const char *directory;
	bool healthy;
	const char *problem;			  /* why it is not in use, or NULL */
	bool full;				  /* other files leave no room for chunks */
	uint64_t used, limit;			  /* by all repositories */
	uint64_t hits, misses, hit_bytes, errors; /* of this process */
};

/* `repository` is the repository's id, in hexadecimal. */
ck_cache *ck_cache_open(const struct ck_cache_options *options, const char *repository);
/* Waits for writes that are under way. */
void ck_cache_free(ck_cache *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_cache, ck_cache_free)

/* Fills and verifies the items that it has, and sets `found`. Neighbours share one system call. */
void ck_cache_read(ck_cache *cache, struct ck_cache_item *items, size_t count);
/* Says that these chunks will be read soon, and returns at once. It keeps every disk busy. */
void ck_cache_prefetch(ck_cache *cache, const struct ck_place *places, size_t count);
/*
 * Stores the items whose `found` is false. Once it returns, this cache's reads find them; other
 * processes do a few milliseconds later, and at the latest after ck_cache_free.
 */
void ck_cache_write(ck_cache *cache, const struct ck_cache_item *items, size_t count);
/* Waits until earlier writes are in their files, or dropped for lack of room. */
void ck_cache_flush(ck_cache *cache);
/* Sets `found` on the items that were written. It reads them only in doubt, so may miss damage. */
void ck_cache_probe(ck_cache *cache, struct ck_cache_item *items, size_t count);

/*
 * Names the homes of the newest checkpoint in `directory` (a path in the repository), in place of
 * those named for it before. Every process evicts these last.
 */
void ck_cache_favour(ck_cache *cache, const char *directory, const uint64_t *homes, size_t count);
/* Removes this repository's chunks. */
bool ck_cache_clear(ck_cache *cache, uint64_t *freed, GError **error);

size_t ck_cache_disk_count(const ck_cache *cache);
size_t ck_cache_disk_of(const ck_cache *cache, const struct ck_place *place);
struct ck_cache_disk_status ck_cache_disk_status(ck_cache *cache, size_t disk);

/*
 * This repository's private folders for other local state, one on each usable directory, best
 * first; maybe none. The caller frees the vector.
 */
char **ck_cache_state_directories(ck_cache *cache);
/* An unnamed file on the directory with most room, else in $TMPDIR, or -1. */
int ck_cache_open_scratch(ck_cache *cache, GError **error);
