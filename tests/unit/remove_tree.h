/* Removes a test's temporary directory. */
#pragma once
#include <ftw.h>
#include <glib.h>
#include <stdio.h>

static inline int remove_entry(const char *path, const struct stat *status, int type,
			       struct FTW *at)
{
	return remove(path);
}

static inline void remove_tree(const char *path)
{
	g_assert_no_errno(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS));
}
