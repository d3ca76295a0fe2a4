#include "core/cache/cache.h"

#include "core/format/checksum.h"
#include "core/util/scope.h"

#include <fcntl.h>
#include <inttypes.h>

struct ck_cache {
	GPtrArray *directories, *folders;
};

ck_cache *ck_cache_open(const struct ck_cache_options *options, const char *repository)
{
	ck_cache *cache = g_new0(ck_cache, 1);

	cache->directories = g_ptr_array_new_with_free_func(g_free);
	cache->folders = g_ptr_array_new_with_free_func(g_free);
	for (const char *const *at = options->directories; at && *at; at++) {
		char *folder = g_build_filename(*at, repository, "homes", NULL);
		g_mkdir_with_parents(folder, 0700);
		g_ptr_array_add(cache->directories, g_strdup(*at));
		g_ptr_array_add(cache->folders, folder);
	}
	return cache;
}

void ck_cache_free(ck_cache *cache)
{
	if (!cache)
		return;
	g_ptr_array_unref(cache->directories);
	g_ptr_array_unref(cache->folders);
	g_free(cache);
}

static int open_home(ck_cache *cache, uint64_t home, int flags)
{
	if (!cache->folders->len)
		return -1;

	const char *folder = cache->folders->pdata[ck_cache_disk_of(cache, home)];
	g_autofree char *path = g_strdup_printf("%s/%016" PRIx64, folder, home);
	return open(path, flags | O_CLOEXEC, 0600);
}

static bool read_place(ck_cache *cache, const struct ck_place *place, uint8_t *bytes)
{
	CK_AUTO_FD int fd = open_home(cache, place->home, O_RDONLY);

	return fd >= 0 && ck_io_read(fd, bytes, place->size, place->offset) == place->size &&
	       ck_checksum(bytes, place->size) == place->checksum;
}

void ck_cache_read(ck_cache *cache, struct ck_cache_item *items, size_t count)
{
	for (size_t i = 0; i < count; i++)
		items[i].found = read_place(cache, &items[i].place, items[i].bytes);
}

void ck_cache_prefetch(ck_cache *cache, const struct ck_place *places, size_t count)
{
}

void ck_cache_write(ck_cache *cache, const struct ck_cache_item *items, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (items[i].found)
			continue;
		CK_AUTO_FD int fd = open_home(cache, items[i].place.home, O_WRONLY | O_CREAT);
		if (fd >= 0)
			ck_io_write(fd, items[i].bytes, items[i].place.size, items[i].place.offset);
	}
}

void ck_cache_probe(ck_cache *cache, struct ck_cache_item *items, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		g_autofree uint8_t *bytes = g_malloc(items[i].place.size);
		items[i].found = read_place(cache, &items[i].place, bytes);
	}
}

void ck_cache_favour(ck_cache *cache, const char *directory, const uint64_t *homes, size_t count)
{
}

bool ck_cache_clear(ck_cache *cache, uint64_t *freed, GError **error)
{
	return ck_fail(error, ENOTSUP, "cannot clear the cache");
}

size_t ck_cache_disk_count(const ck_cache *cache)
{
	return cache->folders->len;
}

size_t ck_cache_disk_of(const ck_cache *cache, uint64_t home)
{
	return cache->folders->len ? home % cache->folders->len : 0;
}

struct ck_cache_disk_status ck_cache_disk_status(ck_cache *cache, size_t disk)
{
	return (struct ck_cache_disk_status){.directory = cache->directories->pdata[disk],
					     .healthy = true};
}

char **ck_cache_state_directories(ck_cache *cache)
{
	char **paths = g_new0(char *, cache->folders->len + 1);

	for (unsigned i = 0, count = 0; i < cache->folders->len; i++) {
		g_autofree char *parent = g_path_get_dirname(cache->folders->pdata[i]);
		g_autofree char *path = g_build_filename(parent, "state", NULL);
		if (g_mkdir_with_parents(path, 0700) == 0)
			paths[count++] = g_steal_pointer(&path);
	}
	return paths;
}

int ck_cache_open_scratch(ck_cache *cache, GError **error)
{
	int fd = open(cache->folders->len ? cache->folders->pdata[0] : g_get_tmp_dir(),
		      O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	if (fd < 0)
		ck_set_errno_error(error, "cannot make a scratch file");
	return fd;
}
