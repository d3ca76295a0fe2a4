#include "core/txn/site.h"

#include "core/util/clock.h"

#include <unistd.h>

void ck_site_clear(ck_site *site)
{
	g_clear_pointer(&site->entry, ck_entry_unref);
}

static bool check_names(char **names, GError **error)
{
	if (g_strv_length(names) > CK_DEPTH_MAX)
		return ck_fail(error, ENAMETOOLONG, "a path takes at most %d names", CK_DEPTH_MAX);
	for (; *names; names++)
		if (!ck_name_check(*names, error))
			return false;
	return true;
}

bool ck_site_find(ck_draft *draft, const char *path, ck_site *site, GError **error)
{
	g_auto(GStrv) names = g_strsplit(path, "/", -1);
	ck_folder *folder = check_names(names, error) ? ck_draft_top(draft, CK_LIVE, error) : NULL;
	if (!folder)
		return false;

	*site = (ck_site){.path = path, .name = path, .depth = g_strv_length(names)};
	if (!*names) {
		site->entry = ck_entry_copy(ck_folder_entry(folder), NULL);
		return true;
	}
	for (char **name = names; name[1]; site->name += strlen(*name++) + 1) {
		g_autoptr(GError) failure = NULL;
		ck_folder *child = site->rest ? NULL : ck_folder_open(folder, *name, &failure);

		if (ck_error_is(failure, ENOENT))
			site->rest = site->name;
		else if (failure)
			return ck_fail_with(error, failure);
		if (child)
			folder = child;
		if (child && ck_entry_is_checkpoint(ck_folder_entry(child)) && !site->checkpoint)
			site->checkpoint = child;
	}
	site->parent = folder;
	return site->rest || ck_folder_get(folder, site->name, &site->entry, error);
}

ck_folder *ck_site_open(ck_draft *draft, const ck_site *site)
{
	return site->parent ? ck_folder_enter(site->parent, site->entry)
			    : ck_draft_top(draft, CK_LIVE, NULL);
}

struct timespec ck_timespec_of(int64_t time)
{
	return (struct timespec){time / CK_SECOND, time % CK_SECOND};
}

void ck_site_put(const ck_site *site, const struct ck_order *order, struct ck_item item)
{
	ck_folder_put(site->parent, site->name, site->entry, item);
	ck_folder_edit(site->parent)->mtime = ck_timespec_of(order->time);
}

int64_t ck_folder_tick(ck_folder *folder, int64_t now)
{
	struct ck_directory *directory = &ck_folder_edit(folder)->directory;

	directory->last_event = MAX(now, directory->last_event + 1);
	return directory->last_event;
}

void ck_site_make_parents(ck_site *site, const struct ck_order *order)
{
	while (site->rest && site->rest != site->name) {
		g_autofree char *name = g_strndup(site->rest, strcspn(site->rest, "/"));
		g_autoptr(ck_entry) directory = ck_entry_new(name, S_IFDIR | 0755);

		directory->uid = geteuid();
		directory->gid = getegid();
		directory->mtime = ck_timespec_of(order->time);
		directory->directory.created = ck_folder_tick(site->parent, order->time);
		ck_site_put(&(ck_site){.parent = site->parent, .name = name}, order,
			    (struct ck_item){directory, NULL});
		site->parent = ck_folder_enter(site->parent, directory);
		site->rest += strlen(name) + 1;
	}
	site->rest = NULL;
}

void ck_folder_charge(ck_folder *folder, uint64_t bytes)
{
	for (; folder && bytes; folder = ck_folder_parent(folder))
		ck_folder_edit(folder)->directory.uploaded += bytes;
}
