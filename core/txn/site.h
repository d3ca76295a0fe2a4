/* Where a path leads in a draft. Shared by the rules only. */
#pragma once
#include "core/txn/rules.h"

typedef struct ck_site {
	const char *path;
	const char *name;      /* points into the path */
	unsigned depth;	       /* how many names the path has */
	ck_folder *parent;     /* NULL for the top */
	ck_entry *entry;       /* NULL if there is none */
	ck_folder *checkpoint; /* that it lies in; never the entry itself */

	/* If `parent` is not the parent, since a directory on the way is missing: */
	const char *rest; /* the path from that directory's name on */
} ck_site;

void ck_site_clear(ck_site *site);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ck_site, ck_site_clear)

/* Goes as far as the path exists. Changes nothing. */
bool ck_site_find(ck_draft *draft, const char *path, ck_site *site, GError **error);

/* Fails with `code` unless there is an entry. */
static inline bool ck_site_require_entry(const ck_site *site, int code, GError **error)
{
	return site->entry || ck_fail(error, code, "%s does not exist", site->path);
}

/* The entry, which is a directory, as a folder. It was loaded already, so this cannot fail. */
ck_folder *ck_site_open(ck_draft *draft, const ck_site *site);

/* Puts `item` at the site, or removes what is there, and dates the parent. Keeps site->entry. */
void ck_site_put(const ck_site *site, const struct ck_order *order, struct ck_item item);
/* Makes the directories that are missing. */
void ck_site_make_parents(ck_site *site, const struct ck_order *order);
/* A time, now or just after, that is later than all events among the folder's children. */
int64_t ck_folder_tick(ck_folder *folder, int64_t now);
/* Counts bytes uploaded for something in the folder. */
void ck_folder_charge(ck_folder *folder, uint64_t bytes);
