/*
 * What a kind of store provides. Each call is one attempt: retries, limits and counters sit above,
 * in store.c. Calls are thread-safe.
 *
 * A backend fails with EAGAIN when another attempt may succeed, whether or not this one took
 * effect. Any other error goes to the caller at once.
 */
#pragma once
#include "core/store/store.h"

#define CK_DELETE_BATCH 1000

/* One piece of a listing. A backend may put everything beneath a folder into a single page. */
typedef struct ck_page {
	GPtrArray *objects;
	GPtrArray *folders; /* the full names of folders whose objects were left out */
	char *next;	    /* the cursor of the next page, or NULL after the last */
} ck_page;

/* Public only so that a backend can embed it as its first member. The backend owns the strings. */
struct ck_backend {
	const struct ck_backend_ops *ops;
	const char *location;
	const char *directory;
	bool unprotected; /* no TLS: a reply can change on the way and still look whole */
	/* Each name is deleted by a request, and retried, on its own. */
	_Atomic bool deletes_singly;
};

struct ck_backend_ops {
	/* Fewer than `size` bytes, or none, only if the object ends. ENOENT if it is absent. */
	GBytes *(*get)(struct ck_backend *backend, const char *name, uint64_t offset, size_t size,
		       GError **error);
	bool (*put)(struct ck_backend *backend, const char *name, GBytes *bytes, GError **error);
	/* EEXIST if the name was taken before this attempt. */
	bool (*create)(struct ck_backend *backend, const char *name, GBytes *bytes, GError **error);
	/* Fills `page`, in any order. The first page has a NULL cursor. */
	bool (*list)(struct ck_backend *backend, const char *folder, const char *cursor,
		     ck_page *page, GError **error);
	/* From 1 to CK_DELETE_BATCH names. */
	bool (*delete)(struct ck_backend *backend, const char *const *names, size_t count,
		       GError **error);
	/* Makes the place for a new repository. May be NULL. */
	bool (*prepare)(struct ck_backend *backend, GError **error);
	void (*destroy)(struct ck_backend *backend);
	/* Puts go through temporary names, which a crash can leave behind. */
	bool needs_sweep;
};

/* Takes over the backend. */
ck_store *ck_store_new(struct ck_backend *backend, const struct ck_store_options *options);

void ck_page_init(ck_page *page);
void ck_page_clear(ck_page *page);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ck_page, ck_page_clear)
/* Copies `name`, which is in full. Only sweeping looks at `modified`, a wall-clock time. */
void ck_page_add(ck_page *page, const char *name, uint64_t size, int64_t modified);

/* A new name in the same folder as `name`, which listings hide and sweeping removes. */
char *ck_temporary_name(const char *name);
bool ck_name_is_temporary(const char *name);
/* A set that owns its strings. */
GHashTable *ck_name_set_new(void);
