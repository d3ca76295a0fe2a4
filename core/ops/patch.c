#include "core/ops/patch.h"

#include "core/data/extents.h"

#include <fcntl.h>
#include <unistd.h>

struct comparison {
	const ck_keys *keys;
	int fd;
	uint8_t *buffer; /* CK_CHUNK_MAX bytes */
	GArray *patch;
	struct ck_progress *progress;
};

/* What cannot be read counts as different. */
static bool is_same(const struct comparison *comparison, const struct ck_extent *extent)
{
	off_t offset = (off_t)extent->offset;

	if (ck_id_is_zero(&extent->id)) {
		off_t data = lseek(comparison->fd, offset, SEEK_DATA);
		return data < 0 ? errno == ENXIO : (uint64_t)(data - offset) >= extent->size;
	}
	if (extent->size > CK_CHUNK_MAX ||
	    ck_io_read(comparison->fd, comparison->buffer, extent->size, offset) !=
		    (ssize_t)extent->size)
		return false;

	struct ck_id id = ck_keys_identify(comparison->keys, comparison->buffer, extent->size);
	return ck_id_equal(&id, &extent->id);
}

static bool compare_extent(const struct ck_extent *extent, void *context, GError **error)
{
	struct comparison *comparison = context;

	if (!is_same(comparison, extent))
		g_array_append_vals(comparison->patch, extent, 1);
	return ck_progress_check(comparison->progress, error);
}

GArray *ck_patch_find(ck_repo *repo, int fd, const struct ck_content *content,
		      struct ck_progress *progress, GError **error)
{
	g_autofree uint8_t *buffer = g_malloc(MIN(content->size, CK_CHUNK_MAX));
	g_autoptr(GArray) patch = g_array_new(false, false, sizeof(struct ck_extent));
	struct comparison comparison = {repo->data.identity.keys, fd, buffer, patch, progress};

	if (!ck_extents_walk(repo->reader, content, 0, content->size, compare_extent, &comparison,
			     error))
		return NULL;
	return g_steal_pointer(&patch);
}

static int compare_offsets(const void *a, const void *b)
{
	uint64_t left = ((const struct ck_extent *)a)->offset;
	uint64_t right = ((const struct ck_extent *)b)->offset;

	return (left > right) - (left < right);
}

bool ck_patch_has(const GArray *patch, const struct ck_extent *extent)
{
	return g_array_binary_search((GArray *)patch, extent, compare_offsets, NULL);
}

bool ck_patch_prepare(const GArray *patch, int fd, uint64_t size)
{
	if (ftruncate(fd, (off_t)size) != 0)
		return false;
	for (unsigned i = 0; i < patch->len; i++) {
		const struct ck_extent *extent = &g_array_index(patch, struct ck_extent, i);
		if (ck_id_is_zero(&extent->id) &&
		    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)extent->offset,
			      (off_t)extent->size) != 0)
			return false;
	}
	return true;
}
