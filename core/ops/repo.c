#include "core/ops/repo.h"

#include "core/ops/access.h"
#include "core/util/clock.h"

#include <openssl/crypto.h>

#define REQUESTS_AT_ONCE 32
#define DEFAULT_UPLOADS 4
#define DEFAULT_FOLD_EVERY 256
/* Someone is waiting to hear that the store is down, and may have --offline to turn to. */
#define FIRST_RETRY_TIME (4 * CK_SECOND)

bool ck_repo_init_on(ck_store *store, const struct ck_repo_options *options, GError **error)
{
	g_autoptr(ck_store) owned = store;

	ck_store_set_retry_time(owned, MIN(options->store.retry_time, FIRST_RETRY_TIME));
	return ck_access_create(owned, &options->secret, error);
}

bool ck_repo_init(const struct ck_repo_options *options, GError **error)
{
	ck_store *store = ck_store_open(options->url, &options->store, error);

	return store && ck_repo_init_on(store, options, error);
}

static void open_layers(ck_repo *repo, const struct ck_repo_options *options)
{
	struct ck_data *data = &repo->data;

	memcpy(data->identity.repo, repo->config.id, CK_REPO_ID_SIZE);
	ck_chunker_init(&data->chunker, ck_keys_chunker_seed(data->identity.keys));
	data->cores = options->cores;
	data->requests = ck_pool_new(options->cores ? REQUESTS_AT_ONCE : 0);
	data->cache = ck_cache_open(&options->cache, ck_hex(repo->config.id, CK_REPO_ID_SIZE).text);

	g_auto(GStrv) state = ck_cache_state_directories(data->cache);
	const char *const *directories = (const char *const *)state;
	repo->kv = ck_kv_open(directories);
	data->log = ck_log_open(data->store, &data->identity, data->requests, directories);
	data->index =
		ck_index_new(repo->kv, data->log, &data->identity, data->requests, directories);

	repo->reader = ck_reader_new(data);
	repo->writer_options = (struct ck_writer_options){
		.deltas = !options->no_deltas,
		.uploads = options->uploads ? options->uploads : DEFAULT_UPLOADS,
		.fold_every = options->fold_every ? options->fold_every : DEFAULT_FOLD_EVERY,
	};
	repo->writer = ck_writer_new(repo->reader, &repo->writer_options);
	repo->tree = ck_tree_new(repo->reader);
	repo->txn = ck_txn_new(repo->writer, repo->tree);
}

static bool catch_up(ck_repo *repo, GError **error)
{
	ck_log *log = repo->data.log;
	bool is_known = ck_log_head(log).confirmed_at;

	if (repo->offline)
		return is_known || ck_fail(error, ENOENT,
					   "the cache has no view of %s; use it once while online",
					   ck_store_location(repo->data.store));
	/* A new host has nothing else that would tell it of a gap in the log. */
	return is_known ? ck_log_refresh(log, 0, error) : ck_log_audit(log, error);
}

ck_repo *ck_repo_open_on(ck_store *store, const struct ck_repo_options *options, GError **error)
{
	g_autoptr(ck_repo) repo = g_new0(ck_repo, 1);

	repo->offline = options->offline;
	repo->data.store = store;
	ck_store_set_offline(store, options->offline);
	ck_store_set_retry_time(store, MIN(options->store.retry_time, FIRST_RETRY_TIME));
	repo->data.identity.keys = ck_access_open(repo, options, error);
	if (!repo->data.identity.keys)
		return NULL;

	ck_store_set_retry_time(store, options->store.retry_time);
	open_layers(repo, options);
	return catch_up(repo, error) ? g_steal_pointer(&repo) : NULL;
}

ck_repo *ck_repo_open(const struct ck_repo_options *options, GError **error)
{
	ck_store *store = ck_store_open(options->url, &options->store, error);

	return store ? ck_repo_open_on(store, options, error) : NULL;
}

void ck_repo_free(ck_repo *repo)
{
	if (!repo)
		return;
	ck_txn_free(repo->txn);
	ck_tree_free(repo->tree);
	ck_writer_free(repo->writer);
	ck_reader_free(repo->reader);
	ck_index_free(repo->data.index);
	ck_log_free(repo->data.log);
	ck_kv_free(repo->kv);
	g_clear_pointer(&repo->data.cache, ck_cache_free);
	ck_pool_free(repo->data.requests);
	ck_store_free(repo->data.store);
	if (repo->data.identity.keys)
		ck_keys_free((ck_keys *)repo->data.identity.keys);
	OPENSSL_cleanse(repo->master_key, sizeof(repo->master_key));
	g_free(repo);
}

ck_entry *ck_repo_top(ck_repo *repo, const char *name, GError **error)
{
	struct ck_head head = ck_log_head(repo->data.log);

	return ck_tree_top(repo->tree, &head.root, name, error);
}
