/*
 * Where a repository lives: named, immutable objects in a directory, S3 or HDFS.
 *
 * Names are relative paths such as "packs/3f/3f09...". Every call blocks and is thread-safe;
 * callers get parallel requests by using threads. Passing faults are retried here, for every
 * backend alike. A store that stays unreachable, or whose directory or bucket is missing, gives
 * EHOSTUNREACH, refused credentials give EACCES, and ENOENT only ever means that the store said
 * "no such object".
 */
#pragma once
#include "core/util/error.h"
#include "core/util/path.h"

typedef struct ck_store ck_store;

struct ck_store_options {
	int64_t retry_time;	 /* nanoseconds for which one call is retried; 0 tries once */
	uint64_t upload_limit;	 /* bytes a second; 0 is no limit */
	uint64_t download_limit; /* the same */

	/* For S3 and HDFS. Zero gives the default. The store keeps copies of the strings. */
	int64_t stall_time;	   /* nanoseconds without progress that end an attempt */
	const char *ca_bundle;	   /* trusted instead of the system's certificates */
	const char *s3_profile;	   /* beats AWS_PROFILE, and keys in the environment */
	const char *s3_addressing; /* "auto", "path" or "virtual" */
	const char *s3_sse;	   /* "AES256", "aws:kms" or "aws:kms:dsse" */
	const char *s3_kms_key;
	const char *s3_storage_class; /* of what is put; commits are small, and keep the default */
	bool s3_instance_role;
	const char *hdfs_user;
	const char *hdfs_token_file; /* holds a delegation token in its URL form */
};

struct ck_store_counters {
	uint64_t gets, puts, lists, deletes; /* every attempt counts */
	uint64_t retries, errors;
	uint64_t bytes_sent, bytes_received;
};

struct ck_object {
	char *name; /* in full, with the folder */
	uint64_t size;
	int64_t modified; /* by the store's clock; 0 on S3 */
};

/* Sends no request. `url` is a path, or file://, s3://, webhdfs:// or swebhdfs://. */
ck_store *ck_store_open(const char *url, const struct ck_store_options *options, GError **error);
void ck_store_free(ck_store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_store, ck_store_free)

/* Tells stores apart (by S3 endpoint too), holds no secret, and is fit for messages. */
const char *ck_store_location(const ck_store *store);
/* The absolute path of a directory store, else NULL. */
const char *ck_store_directory(const ck_store *store);
struct ck_store_counters ck_store_counters(const ck_store *store);
/* A store that refuses every call at once, with EHOSTUNREACH, sends no request. */
void ck_store_set_offline(ck_store *store, bool offline);
void ck_store_set_retry_time(ck_store *store, int64_t retry_time);

/* The whole object. EFBIG if it holds more than `limit` bytes. */
GBytes *ck_store_get(ck_store *store, const char *name, size_t limit, GError **error);
/* Exactly `size` (above 0) bytes. EBADMSG if the object ends before them. */
GBytes *ck_store_get_range(ck_store *store, const char *name, uint64_t offset, size_t size,
			   GError **error);
/*
 * Stores an object durably, whole or not at all. For names that only ever get one meaning: if the
 * name exists, either content may stay.
 */
bool ck_store_put(ck_store *store, const char *name, GBytes *bytes, GError **error);
/*
 * Puts if absent. Succeeds if the name holds these very bytes, even when a reply was lost on the
 * way. EEXIST means that it holds others, or did. After any other error the object may still land.
 */
bool ck_store_create(ck_store *store, const char *name, GBytes *bytes, GError **error);
/*
 * Every object beneath `folder` ("log", or "" for all), as struct ck_object sorted by name.
 * The listing is complete or an error. A folder that is absent is empty.
 */
GPtrArray *ck_store_list(ck_store *store, const char *folder, GError **error);
/* Deletes in any order. An absent name is no error. */
bool ck_store_delete(ck_store *store, const char *const *names, size_t count, GError **error);

/* Makes the place for a new repository, and proves that the store refuses to overwrite. */
bool ck_store_prepare(ck_store *store, GError **error);
/* Removes temporary files that puts abandoned more than `age` nanoseconds ago. */
bool ck_store_sweep(ck_store *store, int64_t age, GError **error);
