/* Listings: paging, the walk through folders, and what is hidden from them. */
#include "core/store/call.h"

#include "core/util/clock.h"
#include "core/util/scope.h"

#include <inttypes.h>

#define CONFIRMED_ENTRIES 256

typedef bool read_page_fn(ck_store *store, const char *folder, const char *cursor, ck_page *page,
			  GError **error);

static bool read_page(ck_store *store, const char *folder, const char *cursor, ck_page *page,
		      GError **error)
{
	struct ck_call call = {.store = store, .counter = &store->lists, .error = error};

	while (ck_call_attempt(&call)) {
		ck_page_clear(page);
		ck_page_init(page);
		if (store->backend->ops->list(store->backend, folder, cursor, page, &call.failure))
			return true;
	}
	return false;
}

/* All that a page claims, as one string per claim. */
static GPtrArray *entries_of(const ck_page *page)
{
	GPtrArray *entries = g_ptr_array_new_with_free_func(g_free);

	for (unsigned i = 0; i < page->objects->len; i++) {
		const struct ck_object *object = page->objects->pdata[i];

		g_ptr_array_add(entries,
				g_strdup_printf("%" PRIu64 " %s", object->size, object->name));
	}
	for (unsigned i = 0; i < page->folders->len; i++)
		g_ptr_array_add(entries, g_strconcat("folder ", page->folders->pdata[i], NULL));
	if (entries->len >= CONFIRMED_ENTRIES)
		g_ptr_array_add(entries, g_strdup(page->next ? "more" : "end"));
	return entries;
}

static bool has_all(GHashTable *set, const GPtrArray *entries)
{
	for (unsigned i = 0; i < entries->len; i++)
		if (!g_hash_table_contains(set, entries->pdata[i]))
			return false;
	return true;
}

static bool is_remembered(ck_store *store, const GPtrArray *entries)
{
	CK_LOCK(&store->lock);
	return has_all(store->confirmed, entries);
}

static void remember(ck_store *store, const GPtrArray *entries)
{
	if (entries->len >= CONFIRMED_ENTRIES)
		return;

	CK_LOCK(&store->lock);
	if (g_hash_table_size(store->confirmed) > CONFIRMED_ENTRIES)
		g_hash_table_remove_all(store->confirmed);
	for (unsigned i = 0; i < entries->len; i++)
		g_hash_table_add(store->confirmed, g_strdup(entries->pdata[i]));
}

static void note_entries(const GPtrArray *entries, GHashTable *once, GHashTable *twice)
{
	for (unsigned i = 0; i < entries->len; i++)
		if (!g_hash_table_add(once, g_strdup(entries->pdata[i])))
			g_hash_table_add(twice, g_strdup(entries->pdata[i]));
}

/*
 * Listings carry no checksum, and without TLS a changed digit would pass for a name. So a page
 * counts only once another reading has shown each of its entries too. That reading may be an
 * earlier or a later one, which lets a folder change meanwhile. A short listing that has not
 * changed, as on the commit path, costs one request.
 */
static bool read_confirmed_page(ck_store *store, const char *folder, const char *cursor,
				ck_page *page, GError **error)
{
	g_autoptr(GHashTable) once = ck_name_set_new();
	g_autoptr(GHashTable) twice = ck_name_set_new();
	g_autoptr(GPtrArray) earlier_entries = NULL;
	g_auto(ck_page) earlier = {0};

	for (unsigned readings = 0; readings < CK_MOST_READINGS; readings++) {
		if (!read_page(store, folder, cursor, page, error))
			return false;

		g_autoptr(GPtrArray) entries = entries_of(page);
		note_entries(entries, once, twice);
		if (is_remembered(store, entries) || has_all(twice, entries)) {
			remember(store, entries);
			return true;
		}

		ck_page latest = *page;
		*page = earlier;
		earlier = latest;
		if (earlier_entries && has_all(twice, earlier_entries))
			return true;
		g_clear_pointer(&earlier_entries, g_ptr_array_unref);
		earlier_entries = g_steal_pointer(&entries);
	}
	return ck_fail(error, EIO, "%s: no two listings of '%s' agree", store->backend->location,
		       folder);
}

/* Adds every page of one folder to `all`. Each page has its own retries. */
static bool read_folder(ck_store *store, const char *folder, ck_page *all, GError **error)
{
	g_autoptr(GHashTable) cursors = ck_name_set_new();
	read_page_fn *read = store->backend->unprotected ? read_confirmed_page : read_page;
	char *cursor = NULL;

	do {
		g_auto(ck_page) page = {0};

		if (!read(store, folder, cursor, &page, error))
			return false;
		g_ptr_array_extend_and_steal(all->objects, g_steal_pointer(&page.objects));
		g_ptr_array_extend_and_steal(all->folders, g_steal_pointer(&page.folders));
		cursor = g_steal_pointer(&page.next);
		if (cursor && !g_hash_table_add(cursors, cursor))
			return ck_fail(error, EIO, "%s: the listing of '%s' goes round in circles",
				       store->backend->location, folder);
	} while (cursor);
	return true;
}

static int compare_objects(const void *a, const void *b)
{
	return strcmp((*(struct ck_object *const *)a)->name, (*(struct ck_object *const *)b)->name);
}

/* Either the objects beneath `folder`, or the temporary files there. */
static GPtrArray *list(ck_store *store, const char *folder, bool temporary, GError **error)
{
	g_auto(ck_page) all = {0};

	ck_page_init(&all);
	g_ptr_array_add(all.folders, g_strdup(folder));
	for (unsigned i = 0; i < all.folders->len; i++)
		if (!read_folder(store, all.folders->pdata[i], &all, error))
			return NULL;
	for (unsigned i = all.objects->len; i-- > 0;) {
		const struct ck_object *object = all.objects->pdata[i];

		if (ck_name_is_temporary(object->name) != temporary)
			g_ptr_array_remove_index_fast(all.objects, i);
	}
	g_ptr_array_sort(all.objects, compare_objects);
	return g_steal_pointer(&all.objects);
}

GPtrArray *ck_store_list(ck_store *store, const char *folder, GError **error)
{
	return list(store, folder, false, error);
}

bool ck_store_sweep(ck_store *store, int64_t age, GError **error)
{
	if (!store->backend->ops->needs_sweep)
		return true;

	g_autoptr(GPtrArray) files = list(store, "", true, error);
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	if (!files)
		return false;

	for (unsigned i = 0; i < files->len; i++) {
		const struct ck_object *file = files->pdata[i];

		if (file->modified < ck_clock_wall() - age)
			g_ptr_array_add(names, file->name);
	}
	return ck_store_delete(store, (const char *const *)names->pdata, names->len, error);
}
