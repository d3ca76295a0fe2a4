/* What a live mount says of itself. */
#include "fs/handlers.h"

#include <unistd.h>

/* The whole status must fit in one ioctl. */
#define FAILURES_TEXT_MAX (8 * CK_KIB)

struct failure_list {
	json_t *array;
	size_t text_size;
};

static json_t *text(const char *bytes)
{
	g_autofree char *valid = g_utf8_make_valid(bytes, -1);

	return json_string(valid);
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void add_failure(const char *path, const GError *failure, void *context)
{
	struct failure_list *list = context;
	json_auto_t *item =
		json_pack("{so so}", "path", text(path), "error", text(failure->message));

	list->text_size += json_dumpb(item, NULL, 0, 0);
	if (list->text_size <= FAILURES_TEXT_MAX)
		json_array_append(list->array, item);
}

static json_t *describe_store(const ck_store *store)
{
	struct ck_store_counters counts = ck_store_counters(store);
	json_t *object = json_object();

	set_count(object, "gets", counts.gets);
	set_count(object, "puts", counts.puts);
	set_count(object, "lists", counts.lists);
	set_count(object, "deletes", counts.deletes);
	set_count(object, "retries", counts.retries);
	set_count(object, "errors", counts.errors);
	set_count(object, "bytes_sent", counts.bytes_sent);
	set_count(object, "bytes_received", counts.bytes_received);
	return object;
}

static json_t *describe_cache(ck_cache *cache)
{
	json_t *disks = json_array();

	for (size_t i = 0; i < ck_cache_disk_count(cache); i++) {
		struct ck_cache_disk_status disk = ck_cache_disk_status(cache, i);
		json_t *object = json_pack("{so sb}", "directory", text(disk.directory), "healthy",
					   disk.healthy);

		set_count(object, "used_bytes", disk.used);
		set_count(object, "limit_bytes", disk.limit);
		set_count(object, "hits", disk.hits);
		set_count(object, "misses", disk.misses);
		set_count(object, "hit_bytes", disk.hit_bytes);
		set_count(object, "errors", disk.errors);
		json_array_append_new(disks, object);
	}
	return disks;
}

json_t *ck_session_status(struct ck_session *session)
{
	ck_view *view = session->view;
	ck_repo *repo = view->repo;
	const struct ck_mount_options *options = view->options;
	struct ck_txn_status queue = ck_txn_status(repo->txn);
	struct ck_read_counters read = ck_reader_counters(repo->reader);
	struct failure_list failures = {json_array(), 0};
	json_t *status = json_pack(
		"{so so so sb sb sb}", "repository", text(ck_store_location(repo->data.store)),
		"mount_point", text(options->mount_point), "subdir", text(options->subdir),
		"read_only", options->read_only, "async", options->async, "offline", repo->offline);

	set_count(status, "pid", getpid());
	set_count(status, "started_at", session->started_at);
	set_count(status, "confirmed_at", ck_log_head(repo->data.log).confirmed_at);
	set_count(status, "last_commit_at", queue.last_commit_at);
	set_count(status, "commits", queue.commits);
	set_count(status, "pending_changes", queue.queued);
	set_count(status, "pending_bytes",
		  ck_writer_pending_bytes(repo->writer) + view->files.memory);
	set_count(status, "failed_writes",
		  ck_failures_visit(&view->failures, add_failure, &failures));
	json_object_set_new(status, "failures", failures.array);
	set_count(status, "inodes", ck_inodes_count(view->inodes));
	set_count(status, "bytes_from_cache", read.from_cache);
	set_count(status, "bytes_from_store", read.from_store);
	json_object_set_new(status, "store", describe_store(repo->data.store));
	json_object_set_new(status, "cache", describe_cache(repo->data.cache));
	return status;
}
