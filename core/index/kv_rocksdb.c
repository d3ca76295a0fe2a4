#include "core/index/engine.h"
#include "core/util/io.h"
#include "core/util/scope.h"

#include <fcntl.h>
#include <rocksdb/c.h>
#include <sys/file.h>
#include <sys/stat.h>

/* Values are this build's own structs, so a change to those needs a new name here. */
#define COPY_NAME "index1-%u"
#define COPIES_MAX 1024
/*
 * Above every level, that of the option dump too. Once a write to its log has failed, as on a full
 * disk, Debian's RocksDB aborts at the next line.
 */
#define LOG_NOTHING 6

struct rocks {
	struct ck_kv_engine engine;
	char *path;
	int lock_fd;
	rocksdb_t *db;
	rocksdb_options_t *options;
	rocksdb_readoptions_t *reading;
	rocksdb_writeoptions_t *writing;
};

/* Takes `message`. */
static bool check(char *message, GError **error)
{
	if (!message)
		return true;
	g_set_error_literal(error, CK_ERROR, EIO, message);
	rocksdb_free(message);
	return false;
}

static bool get(struct ck_kv_engine *engine, struct ck_span key, GBytes **value, GError **error)
{
	struct rocks *rocks = (struct rocks *)engine;
	char *message = NULL;
	size_t size;
	char *bytes = rocksdb_get(rocks->db, rocks->reading, (const char *)key.bytes, key.size,
				  &size, &message);

	*value = bytes ? g_bytes_new_with_free_func(bytes, size, rocksdb_free, bytes) : NULL;
	return check(message, error);
}

static bool scan(struct ck_kv_engine *engine, uint8_t space, ck_kv_visit_fn *visit, void *context,
		 GError **error)
{
	struct rocks *rocks = (struct rocks *)engine;
	rocksdb_iterator_t *each = rocksdb_create_iterator(rocks->db, rocks->reading);
	char *message = NULL;

	for (rocksdb_iter_seek(each, (const char *)&space, 1); rocksdb_iter_valid(each);
	     rocksdb_iter_next(each)) {
		struct ck_span key, value;

		key.bytes = (const uint8_t *)rocksdb_iter_key(each, &key.size);
		value.bytes = (const uint8_t *)rocksdb_iter_value(each, &value.size);
		if (key.bytes[0] != space)
			break;
		visit(key, value, context);
	}
	rocksdb_iter_get_error(each, &message);
	rocksdb_iter_destroy(each);
	return check(message, error);
}

static bool write_batch(struct ck_kv_engine *engine, const ck_kv_batch *batch, GError **error)
{
	struct rocks *rocks = (struct rocks *)engine;
	rocksdb_writebatch_t *native = rocksdb_writebatch_create();
	struct ck_wire cursor = {0};
	char *message = NULL;

	for (struct ck_span key, value; ck_kv_batch_next(batch, &cursor, &key, &value);) {
		if (value.bytes)
			rocksdb_writebatch_put(native, (const char *)key.bytes, key.size,
					       (const char *)value.bytes, value.size);
		else
			rocksdb_writebatch_delete(native, (const char *)key.bytes, key.size);
	}
	rocksdb_write(rocks->db, rocks->writing, native, &message);
	rocksdb_writebatch_destroy(native);
	return check(message, error);
}

static void destroy_files(struct rocks *rocks)
{
	char *message = NULL;

	rocksdb_destroy_db(rocks->options, rocks->path, &message);
	check(message, NULL);
}

static void close_engine(struct ck_kv_engine *engine, bool discard)
{
	struct rocks *rocks = (struct rocks *)engine;

	if (rocks->db)
		rocksdb_close(rocks->db);
	if (discard)
		destroy_files(rocks);
	rocksdb_options_destroy(rocks->options);
	rocksdb_readoptions_destroy(rocks->reading);
	rocksdb_writeoptions_destroy(rocks->writing);
	ck_close_fd(&rocks->lock_fd);
	g_free(rocks->path);
	g_free(rocks);
}

static rocksdb_options_t *make_options(void)
{
	rocksdb_options_t *options = rocksdb_options_create();
	rocksdb_block_based_table_options_t *table = rocksdb_block_based_options_create();
	rocksdb_cache_t *blocks = rocksdb_cache_create_lru(32 * CK_MIB);

	/* Filters and indexes are paged through the block cache, so memory does not follow size. */
	rocksdb_block_based_options_set_block_cache(table, blocks);
	rocksdb_block_based_options_set_filter_policy(table,
						      rocksdb_filterpolicy_create_bloom_full(10));
	rocksdb_block_based_options_set_index_type(
		table, rocksdb_block_based_table_index_type_two_level_index_search);
	rocksdb_block_based_options_set_partition_filters(table, true);
	rocksdb_block_based_options_set_cache_index_and_filter_blocks(table, true);
	rocksdb_options_set_block_based_table_factory(options, table);
	rocksdb_block_based_options_destroy(table);
	rocksdb_cache_destroy(blocks);

	rocksdb_options_set_create_if_missing(options, true);
	rocksdb_options_set_compression(options, rocksdb_no_compression);
	rocksdb_options_set_write_buffer_size(options, 16 * CK_MIB);
	rocksdb_options_set_memtable_prefix_bloom_size_ratio(options, 0.02);
	rocksdb_options_set_memtable_whole_key_filtering(options, true);
	/* Each command leaves a small file, and ends too soon to merge it into a large one. */
	rocksdb_options_set_compaction_style(options, rocksdb_universal_compaction);
	rocksdb_options_set_max_file_opening_threads(options, 1);
	rocksdb_options_set_skip_stats_update_on_db_open(options, true);
	rocksdb_options_set_manifest_preallocation_size(options, 0);
	rocksdb_options_set_stats_dump_period_sec(options, 0);
	rocksdb_options_set_stats_persist_period_sec(options, 0);
	rocksdb_options_set_info_log_level(options, LOG_NOTHING);
	rocksdb_options_set_keep_log_file_num(options, 1);
	return options;
}

/* RocksDB's own lock cannot tell "in use" from "broken", and only a broken copy may be wiped. */
static bool lock_free_copy(struct rocks *rocks, const char *directory, GError **error)
{
	for (unsigned number = 0; number < COPIES_MAX; number++) {
		g_free(rocks->path);
		rocks->path = g_strdup_printf("%s/" COPY_NAME, directory, number);
		g_autofree char *lock_path = g_strconcat(rocks->path, ".lock", NULL);

		rocks->lock_fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
		if (rocks->lock_fd >= 0 && flock(rocks->lock_fd, LOCK_EX | LOCK_NB) == 0)
			return true;
		ck_close_fd(&rocks->lock_fd);
		if (errno != EWOULDBLOCK)
			break;
	}
	return ck_fail_errno(error, "%s", rocks->path);
}

static bool open_copy(struct rocks *rocks, GError **error)
{
	char *message = NULL;

	rocks->db = rocksdb_open(rocks->options, rocks->path, &message);
	return check(message, error);
}

struct ck_kv_engine *ck_kv_rocksdb_open(const char *directory, GError **error)
{
	static const struct ck_kv_engine_ops ops = {get, scan, write_batch, close_engine};
	struct rocks *rocks = g_new(struct rocks, 1);

	*rocks = (struct rocks){
		.engine.ops = &ops,
		.options = make_options(),
		.reading = rocksdb_readoptions_create(),
		.writing = rocksdb_writeoptions_create(),
	};
	/* What a crash loses is a suffix of whole batches, which the log puts back. */
	rocksdb_writeoptions_disable_WAL(rocks->writing, true);

	if (lock_free_copy(rocks, directory, error) && !open_copy(rocks, NULL)) {
		destroy_files(rocks);
		open_copy(rocks, error);
	}
	if (rocks->db)
		return ck_kv_buffer_new(&rocks->engine);
	close_engine(&rocks->engine, false);
	return NULL;
}
