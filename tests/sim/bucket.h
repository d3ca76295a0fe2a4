/* A store in memory, and the unreliable links through which hosts reach it. */
#pragma once
#include "core/store/store.h"

typedef struct bucket {
	GTree *objects; /* names to GBytes */
	/* Optional: told after each change. */
	void (*changed)(void *context);
	void *context;
} bucket;

enum verb {
	GET,
	PUT,
	CREATE,
	LIST,
	DELETE,
};

enum fate {
	DELIVERED,
	DROPPED,
	REPLY_LOST,
	LATE,	 /* fails, and takes effect some time afterwards */
	REFUSED, /* dropped, and not worth another attempt */
};

struct link {
	/* Both are optional. `delay` is asked before a request takes effect, and again after. */
	enum fate (*decide)(void *context, enum verb verb, const char *name);
	int64_t (*delay)(void *context, enum fate fate);
	void *context;
};

bucket *bucket_new(void);
bucket *bucket_copy(const bucket *original);
/* Gives `to` the objects of `from`, in place of its own. */
void bucket_restore(bucket *to, const bucket *from);
void bucket_free(bucket *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(bucket, bucket_free)

void bucket_put(bucket *store, const char *name, GBytes *bytes);
/* The names that start with `prefix`, in order. */
GPtrArray *bucket_names(const bucket *store, const char *prefix);
/* Without a link, every request succeeds at once. */
ck_store *bucket_connect(bucket *store, const struct link *link);
