#include "core/ops/warm.h"

#include "core/data/extents.h"
#include "core/data/flow.h"
#include "core/ops/history.h"

#define SAMPLES 2048
#define STRIDE_MAX (CK_HOME_SIZE / 4)

/* Visits a file, or all beneath a directory and all that it shares. */
static bool visit_all(ck_repo *repo, const char *path, ck_entry *entry,
		      const struct ck_visitor *visitor, GError **error)
{
	if (!S_ISDIR(entry->mode))
		return visitor->enter(path, entry, visitor->context, error) != CK_WALK_FAIL;

	g_autofree char *shared_path = NULL;
	g_autoptr(ck_entry) shared = ck_flink_shared(repo, path, entry, &shared_path);
	return ck_tree_check_size(entry, error) &&
	       ck_tree_walk(repo->tree, entry, path, visitor, error) &&
	       (!shared || ck_tree_walk(repo->tree, shared, shared_path, visitor, error));
}

/* Of a file, or of those beneath a directory. */
static uint64_t bytes_of(const ck_entry *entry)
{
	return ck_entry_totals(entry).bytes;
}

struct sampling {
	ck_repo *repo;
	uint64_t stride;
	uint64_t gap; /* bytes until the next sample */
	GHashTable *homes;
};

static bool passes_over(struct sampling *sampling, uint64_t size)
{
	if (size > sampling->gap)
		return false;
	sampling->gap -= size;
	return true;
}

static bool sample_extent(const struct ck_extent *extent, void *context, GError **error)
{
	struct sampling *sampling = context;

	if (ck_id_is_zero(&extent->id) || passes_over(sampling, extent->size))
		return true;
	sampling->gap = sampling->stride;

	g_autoptr(GArray) copies = ck_index_copies(sampling->repo->data.index, &extent->id);
	for (unsigned i = 0; copies && i < copies->len; i++) {
		const uint64_t *home = &g_array_index(copies, struct ck_chunk, i).place.home;
		g_hash_table_add(sampling->homes, g_memdup2(home, sizeof(*home)));
	}
	return true;
}

static enum ck_walk sample_entry(const char *path, ck_entry *entry, void *context, GError **error)
{
	struct sampling *sampling = context;

	if (passes_over(sampling, bytes_of(entry)))
		return CK_WALK_SKIP;
	if (S_ISREG(entry->mode) &&
	    !ck_extents_walk(sampling->repo->reader, &entry->content, 0, entry->content.size,
			     sample_extent, sampling, error))
		return CK_WALK_FAIL;
	return CK_WALK_ON;
}

void ck_warm_favour(ck_repo *repo, const char *path)
{
	g_autoptr(ck_entry) checkpoint = ck_txn_find(repo->txn, path, NULL);
	if (!checkpoint || !ck_index_sync(repo->data.index, CK_KIND_DATA, NULL))
		return;

	g_autoptr(GHashTable) found =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	uint64_t bytes = MAX(bytes_of(checkpoint), checkpoint->directory.seal.bytes);
	struct sampling sampling = {repo, MIN(bytes / SAMPLES, STRIDE_MAX), 0, found};
	struct ck_visitor visitor = {.enter = sample_entry, .context = &sampling};
	if (!visit_all(repo, path, checkpoint, &visitor, NULL))
		return;

	unsigned count;
	g_autofree void **keys = g_hash_table_get_keys_as_array(found, &count);
	g_autofree uint64_t *homes = g_new(uint64_t, count);
	for (unsigned i = 0; i < count; i++)
		homes[i] = *(uint64_t *)keys[i];

	g_autofree char *parent = ck_path_parent(path);
	ck_cache_favour(repo->data.cache, parent, homes, count);
}

struct warming {
	ck_flow *flow;
	struct ck_progress *progress;
};

/* The flow holds only a bounded amount, so what enters it is a fair measure of progress. */
static bool count_extent(void *file, const struct ck_extent *extent)
{
	struct warming *warming = file;

	ck_progress_add(warming->progress, 0, extent->size);
	return ck_progress_check(warming->progress, NULL);
}

static bool count_file(void *file, bool whole, GError **error)
{
	struct warming *warming = file;

	ck_progress_add(warming->progress, 1, 0);
	return ck_progress_check(warming->progress, error);
}

static enum ck_walk warm_entry(const char *path, ck_entry *entry, void *context, GError **error)
{
	struct warming *warming = context;

	if (S_ISREG(entry->mode) &&
	    !ck_flow_add(warming->flow, path, &entry->content, warming, error))
		return CK_WALK_FAIL;
	return CK_WALK_ON;
}

bool ck_warm(ck_repo *repo, const char *path, ck_entry *entry, struct ck_progress *progress,
	     GError **error)
{
	static const struct ck_flow_sink sink = {.wants = count_extent, .close = count_file};
	struct warming warming = {.progress = progress};
	struct ck_visitor visitor = {.enter = warm_entry, .context = &warming};
	g_autoptr(ck_flow) flow = warming.flow = ck_flow_new(repo->reader, &sink);

	ck_progress_expect(progress, ck_entry_totals(entry).files, bytes_of(entry));
	return visit_all(repo, path, entry, &visitor, error) && ck_flow_finish(flow, error);
}

struct measuring {
	ck_repo *repo;
	uint64_t *total, *local;
};

static bool measure_extent(const struct ck_extent *extent, void *context, GError **error)
{
	struct measuring *measuring = context;
	const struct ck_data *data = &measuring->repo->data;

	if (ck_id_is_zero(&extent->id))
		return true;
	*measuring->total += extent->size;

	g_autoptr(GArray) copies = ck_index_copies(data->index, &extent->id);
	for (unsigned i = 0; copies && i < copies->len; i++) {
		struct ck_cache_item item = {g_array_index(copies, struct ck_chunk, i).place, NULL,
					     false};
		ck_cache_probe(data->cache, &item, 1);
		if (item.found) {
			measuring->local[ck_cache_disk_of(data->cache, &item.place)] +=
				extent->size;
			break;
		}
	}
	return true;
}

static enum ck_walk measure_entry(const char *path, ck_entry *entry, void *context, GError **error)
{
	struct measuring *measuring = context;

	if (S_ISREG(entry->mode) &&
	    !ck_extents_walk(measuring->repo->reader, &entry->content, 0, entry->content.size,
			     measure_extent, measuring, error))
		return CK_WALK_FAIL;
	return CK_WALK_ON;
}

bool ck_warm_measure(ck_repo *repo, const char *path, ck_entry *entry, uint64_t *total,
		     uint64_t *local, GError **error)
{
	struct measuring measuring = {repo, total, local};
	struct ck_visitor visitor = {.enter = measure_entry, .context = &measuring};

	ck_cache_flush(repo->data.cache);
	return ck_index_sync(repo->data.index, CK_KIND_DATA, error) &&
	       visit_all(repo, path, entry, &visitor, error);
}
