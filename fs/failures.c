#include "fs/failures.h"

#include "core/tree/tree.h"
#include "core/util/scope.h"

#include <string.h>

void ck_failures_init(struct ck_failures *failures)
{
	pthread_mutex_init(&failures->lock, NULL);
	failures->by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						  (GDestroyNotify)g_error_free);
}

void ck_failures_clear(struct ck_failures *failures)
{
	g_hash_table_unref(failures->by_path);
}

bool ck_failures_add(struct ck_failures *failures, const char *path, const GError *failure)
{
	CK_LOCK(&failures->lock);
	return !g_hash_table_contains(failures->by_path, path) &&
	       g_hash_table_insert(failures->by_path, g_strdup(path), g_error_copy(failure));
}

bool ck_failures_check(struct ck_failures *failures, const char *path, GError **error)
{
	CK_LOCK(&failures->lock);
	const GError *failure = g_hash_table_lookup(failures->by_path, path);

	return !failure || ck_fail_with(error, failure);
}

void ck_failures_move(struct ck_failures *failures, const char *path, const char *destination)
{
	CK_LOCK(&failures->lock);
	g_autoptr(GList) paths = g_hash_table_get_keys(failures->by_path);
	size_t length = strlen(path);

	for (GList *link = paths; link; link = link->next) {
		const char *old = link->data;

		if (!g_str_equal(old, path) && !ck_path_is_beneath(old, path))
			continue;
		if (destination) {
			g_autofree char *new = g_strconcat(destination, old + length, NULL);

			if (!g_hash_table_contains(failures->by_path, new))
				g_hash_table_insert(
					failures->by_path, g_steal_pointer(&new),
					g_error_copy(g_hash_table_lookup(failures->by_path, old)));
		}
		g_hash_table_remove(failures->by_path, old);
	}
}

size_t ck_failures_visit(struct ck_failures *failures, ck_failure_fn *visit, void *context)
{
	CK_LOCK(&failures->lock);
	g_autoptr(GList) paths =
		g_list_sort(g_hash_table_get_keys(failures->by_path), (GCompareFunc)strcmp);

	for (GList *link = paths; link; link = link->next)
		visit(link->data, g_hash_table_lookup(failures->by_path, link->data), context);
	return g_hash_table_size(failures->by_path);
}
