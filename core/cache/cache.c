#include "core/cache/cache.h"

#include "core/cache/backlog.h"
#include "core/cache/chores.h"
#include "core/cache/lookup.h"
#include "core/cache/prefetch.h"
#include "core/cache/run.h"

/* A disk with less than this is a last resort for state, and no place for a scratch file. */
#define CRAMPED (16 * CK_MIB)

/* Whole homes would share out a checkpoint of a gigabyte too unevenly to use every disk in full. */
#define STRIPE CK_MIB

/* One cache directory. */
struct member {
	uint64_t name_hash;
	ck_disk *disk;
	ck_backlog *backlog;
	ck_handles *handles;
	ck_prefetcher *prefetcher;
	_Atomic uint64_t hits, misses, hit_bytes;
};

struct ck_cache {
	size_t count;
	struct member members[];
};

enum access {
	READ,
	PROBE,
	WRITE,
};

static void add_member(ck_cache *cache, const char *name, const char *repository, bool patient)
{
	g_autofree char *directory = g_canonicalize_filename(name, NULL);
	uint64_t name_hash = ck_checksum(directory, strlen(directory));

	for (size_t i = 0; i < cache->count; i++) {
		if (cache->members[i].name_hash == name_hash)
			return;
	}

	struct member *member = &cache->members[cache->count++];
	member->name_hash = name_hash;
	member->disk = ck_disk_new(directory, repository, patient);
	member->backlog = ck_backlog_new(member->disk);
}

ck_cache *ck_cache_open(const struct ck_cache_options *options, const char *repository)
{
	size_t count = options->directories ? g_strv_length((char **)options->directories) : 0;
	ck_cache *cache = g_malloc0(sizeof(*cache) + count * sizeof(struct member));

	for (size_t i = 0; i < count; i++)
		add_member(cache, options->directories[i], repository, options->patient);
	for (size_t i = 0; i < cache->count; i++) {
		struct member *member = &cache->members[i];
		member->handles = ck_handles_new(member->disk, cache->count > 1);
		member->prefetcher = ck_prefetcher_new(member->disk, member->handles);
		if (ck_disk_settle(member->disk) && options->size)
			ck_chore_set_limit(member->disk, options->size);
	}
	return cache;
}

static void close_member(struct member *member)
{
	ck_prefetcher_cancel(member->prefetcher);
	ck_backlog_flush(member->backlog);
	/* A thread that hangs in the kernel may wake at any time, so it keeps what it uses. */
	if (!ck_disk_settle(member->disk))
		return;
	ck_prefetcher_free(member->prefetcher);
	ck_handles_free(member->handles);
	ck_backlog_free(member->backlog);
	ck_disk_free(member->disk);
}

void ck_cache_free(ck_cache *cache)
{
	for (size_t i = 0; cache && i < cache->count; i++)
		close_member(&cache->members[i]);
	g_free(cache);
}

size_t ck_cache_disk_count(const ck_cache *cache)
{
	return cache->count;
}

/* Rendezvous hashing: a directory that comes or goes moves no stripe between the others. */
size_t ck_cache_disk_of(const ck_cache *cache, const struct ck_place *place)
{
	uint64_t best_score = 0;
	size_t best = 0;

	for (size_t i = 0; i < cache->count; i++) {
		uint64_t key[] = {cache->members[i].name_hash, place->home, place->offset / STRIPE};
		uint64_t usable = ck_disk_is_usable(cache->members[i].disk);
		uint64_t score = usable << 63 | ck_checksum(key, sizeof(key)) >> 1;
		if (score > best_score) {
			best_score = score;
			best = i;
		}
	}
	return best;
}

/* Moves the items that are not found to the front, keeping their order, and counts them. */
static size_t keep_missing(struct ck_cache_item **items, size_t count)
{
	size_t missing = 0;

	for (size_t i = 0; i < count; i++) {
		struct ck_cache_item *item = items[i];
		if (item->found)
			continue;
		items[i] = items[missing];
		items[missing++] = item;
	}
	return missing;
}

static void count_hits(struct member *member, struct ck_cache_item *const *items, size_t count)
{
	uint64_t hits = 0, bytes = 0;

	for (size_t i = 0; i < count; i++) {
		hits += items[i]->found;
		bytes += items[i]->found ? items[i]->place.size : 0;
	}
	member->hits += hits;
	member->hit_bytes += bytes;
	member->misses += count - hits;
}

static void access_home(struct member *member, enum access access, struct ck_cache_item **items,
			size_t count)
{
	bool usable = ck_disk_is_usable(member->disk);

	if (access == WRITE) {
		if (usable)
			ck_backlog_add(member->backlog, items, count);
		return;
	}

	/* The backlog comes first, because a chunk leaves it only once it is in its file. */
	ck_backlog_find(member->backlog, items, count, access == READ);
	size_t missing = usable ? keep_missing(items, count) : 0;
	if (missing && access == READ)
		ck_lookup_read(member->disk, member->handles, items, missing);
	if (missing && access == PROBE)
		ck_lookup_probe(member->disk, member->handles, items, missing);
	if (access == READ)
		count_hits(member, items, count);
}

static void access_items(ck_cache *cache, enum access access, struct ck_cache_item *items,
			 size_t count)
{
	for (size_t i = 0; access != WRITE && i < count; i++)
		items[i].found = false;
	if (!cache->count)
		return;

	g_autofree struct ck_cache_item **sorted = g_new(struct ck_cache_item *, count);
	for (size_t i = 0; i < count; i++)
		sorted[i] = &items[i];
	count = keep_missing(sorted, count);
	ck_items_sort(sorted, count);
	for (size_t done = 0, same; done < count; done += same) {
		size_t disk = ck_cache_disk_of(cache, &sorted[done]->place);
		same = ck_items_together(sorted + done, count - done, STRIPE);
		access_home(&cache->members[disk], access, sorted + done, same);
	}
}

void ck_cache_read(ck_cache *cache, struct ck_cache_item *items, size_t count)
{
	access_items(cache, READ, items, count);
}

void ck_cache_probe(ck_cache *cache, struct ck_cache_item *items, size_t count)
{
	access_items(cache, PROBE, items, count);
}

void ck_cache_write(ck_cache *cache, const struct ck_cache_item *items, size_t count)
{
	access_items(cache, WRITE, (struct ck_cache_item *)items, count);
}

void ck_cache_flush(ck_cache *cache)
{
	for (size_t i = 0; i < cache->count; i++)
		ck_backlog_flush(cache->members[i].backlog);
}

void ck_cache_prefetch(ck_cache *cache, const struct ck_place *places, size_t count)
{
	for (size_t i = 0; cache->count && i < count; i++) {
		size_t disk = ck_cache_disk_of(cache, &places[i]);
		ck_prefetcher_add(cache->members[disk].prefetcher, &places[i]);
	}
}

/* Every disk gets the whole list, since it may take over the share of another. */
void ck_cache_favour(ck_cache *cache, const char *directory, const uint64_t *homes, size_t count)
{
	for (size_t i = 0; i < cache->count; i++)
		ck_chore_favour(cache->members[i].disk, directory, homes, count);
}

bool ck_cache_clear(ck_cache *cache, uint64_t *freed, GError **error)
{
	bool cleared = true;

	*freed = 0;
	ck_cache_flush(cache);
	for (size_t i = 0; i < cache->count; i++)
		cleared &= ck_chore_clear(cache->members[i].disk, freed, cleared ? error : NULL);
	return cleared;
}

struct ck_cache_disk_status ck_cache_disk_status(ck_cache *cache, size_t disk)
{
	struct member *member = &cache->members[disk];
	struct ck_quota quota = {0};

	ck_backlog_flush(member->backlog);
	bool healthy = ck_chore_measure(member->disk, &quota);
	return (struct ck_cache_disk_status){
		.directory = ck_disk_layout(member->disk)->directory,
		.healthy = healthy,
		.problem = ck_disk_problem(member->disk),
		.full = healthy && quota.used + quota.available <= quota.reserve,
		.used = quota.used,
		.limit = quota.limit,
		.hits = member->hits,
		.misses = member->misses,
		.hit_bytes = member->hit_bytes,
		.errors = ck_disk_errors(member->disk),
	};
}

char **ck_cache_state_directories(ck_cache *cache)
{
	GPtrArray *paths = g_ptr_array_new();
	int roomy = 0;

	for (size_t i = 0; i < cache->count; i++) {
		ck_disk *disk = cache->members[i].disk;
		struct ck_quota quota;
		if (ck_chore_measure(disk, &quota))
			g_ptr_array_insert(paths, quota.available < CRAMPED ? -1 : roomy++,
					   ck_layout_state_path(ck_disk_layout(disk)));
	}
	g_ptr_array_add(paths, NULL);
	return (char **)g_ptr_array_free(paths, false);
}

int ck_cache_open_scratch(ck_cache *cache, GError **error)
{
	uint64_t most = CRAMPED;
	ck_disk *roomiest = NULL;

	for (size_t i = 0; i < cache->count; i++) {
		struct ck_quota quota;
		if (ck_chore_free_reserve(cache->members[i].disk, &quota) &&
		    quota.available > most) {
			most = quota.available;
			roomiest = cache->members[i].disk;
		}
	}

	int fd = roomiest ? ck_chore_open_scratch(roomiest) : -1;
	return fd >= 0 ? fd : ck_open_unnamed(g_get_tmp_dir(), error);
}
