#include "core/store/backend.h"

#include "core/util/random.h"

#include <inttypes.h>

#define TEMPORARY_PREFIX ".ckptfs-tmp-"

static void free_object(void *pointer)
{
	struct ck_object *object = pointer;

	g_free(object->name);
	g_free(object);
}

void ck_page_init(ck_page *page)
{
	*page = (ck_page){
		.objects = g_ptr_array_new_with_free_func(free_object),
		.folders = g_ptr_array_new_with_free_func(g_free),
	};
}

void ck_page_clear(ck_page *page)
{
	g_clear_pointer(&page->objects, g_ptr_array_unref);
	g_clear_pointer(&page->folders, g_ptr_array_unref);
	g_clear_pointer(&page->next, g_free);
}

void ck_page_add(ck_page *page, const char *name, uint64_t size, int64_t modified)
{
	struct ck_object *object = g_new(struct ck_object, 1);

	*object = (struct ck_object){.name = g_strdup(name), .size = size, .modified = modified};
	g_ptr_array_add(page->objects, object);
}

char *ck_temporary_name(const char *name)
{
	g_autofree char *folder = ck_path_parent(name);
	g_autofree char *leaf = g_strdup_printf(TEMPORARY_PREFIX "%016" PRIx64, ck_random_u64());

	return ck_path_join(folder, leaf);
}

bool ck_name_is_temporary(const char *name)
{
	const char *slash = strrchr(name, '/');

	return g_str_has_prefix(slash ? slash + 1 : name, TEMPORARY_PREFIX);
}

GHashTable *ck_name_set_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}
