#include "core/ops/history.h"
#include "core/ops/stat_cache.h"
#include "core/ops/warm.h"
#include "core/util/clock.h"
#include "tools/commands.h"
#include "tools/meter.h"

#define FOLLOW_INTERVAL CK_SECOND

/* How much of a checkpoint is local. */
struct share {
	const char *path; /* NULL if none was named */
	uint64_t total, local;
	uint64_t *by_disk;
};

static void clear_share(struct share *share)
{
	g_free(share->by_disk);
}

static bool measure(ck_repo *repo, const char *path, ck_entry *entry, struct share *share,
		    GError **error)
{
	size_t disks = ck_cache_disk_count(repo->data.cache);

	*share = (struct share){.path = path, .by_disk = g_new0(uint64_t, disks)};
	if (!ck_warm_measure(repo, path, entry, &share->total, share->by_disk, error))
		return false;
	for (size_t i = 0; i < disks; i++)
		share->local += share->by_disk[i];
	return true;
}

static void print_status_json(ck_cache *cache, const struct share *share)
{
	json_t *disks = json_array();
	json_t *document = json_pack("{so}", "directories", disks);

	for (size_t i = 0; i < ck_cache_disk_count(cache); i++) {
		struct ck_cache_disk_status disk = ck_cache_disk_status(cache, i);
		json_t *object = json_pack("{sb sb}", "healthy", disk.healthy, "full", disk.full);

		json_with_name(object, "directory", disk.directory);
		if (disk.problem)
			json_with_name(object, "problem", disk.problem);
		JSON_COUNTS(object, {"used_bytes", disk.used}, {"limit_bytes", disk.limit});
		if (share->path)
			JSON_COUNTS(object, {"local_bytes", share->by_disk[i]});
		json_array_append_new(disks, object);
	}
	if (share->path)
		JSON_COUNTS(json_with_name(document, "name", share->path),
			    {"data_bytes", share->total}, {"local_bytes", share->local});
	print_json(document);
}

static void print_status(ck_cache *cache, const struct share *share)
{
	g_autoptr(table) rows = table_new(share->path ? "DIRECTORY\tSTATE\t>USED\t>LIMIT\t>HOLDS"
						      : "DIRECTORY\tSTATE\t>USED\t>LIMIT");

	for (size_t i = 0; i < ck_cache_disk_count(cache); i++) {
		struct ck_cache_disk_status disk = ck_cache_disk_status(cache, i);
		const char *state = !disk.healthy ? "failing" : disk.full ? "full" : "ok";

		table_add(rows, disk.directory, state, format_size(disk.used).text,
			  format_size(disk.limit).text,
			  share->path ? format_size(share->by_disk[i]).text : NULL, NULL);
	}
	table_print(rows);
	if (share->path)
		print_line("%s: %s of %s is local (%d%%)", *share->path ? share->path : "/",
			   format_size(share->local).text, format_size(share->total).text,
			   share->total ? (int)(100 * (double)share->local / (double)share->total)
					: 100);
}

static bool run_status(struct cli *cli, GError **error)
{
	g_autofree char *path = NULL;
	g_autoptr(ck_entry) entry = cli_find(cli, cli->args[0], &path, error);
	if (!entry)
		return false;

	__attribute__((cleanup(clear_share))) struct share share = {0};
	if (cli->args[0] && !measure(cli->repo, path, entry, &share, error))
		return false;
	(cli->options.json ? print_status_json : print_status)(cli->repo->data.cache, &share);
	return true;
}

static bool warm(struct cli *cli, const char *path, ck_entry *entry, GError **error)
{
	ck_repo *repo = cli->repo;
	uint64_t before = ck_reader_counters(repo->reader).from_store;
	__attribute__((cleanup(clear_share))) struct share share = {0};

	/* First, so that making room for its end does not evict its start. */
	if (ck_entry_is_checkpoint(entry))
		ck_warm_favour(repo, path);
	meter_start(cli, "fetching");
	bool done = ck_warm(repo, path, entry, &cli->progress, error);
	int64_t duration = meter_stop(cli);
	if (!done || !measure(repo, path, entry, &share, error))
		return false;
	if (share.local < share.total)
		return ck_fail(error, ENOSPC,
			       "the cache could keep only %s of the %s of %s; see `ckptfs cache "
			       "status` and --cache-size",
			       format_size(share.local).text, format_size(share.total).text, path);

	uint64_t fetched = ck_reader_counters(repo->reader).from_store - before;
	if (cli->options.json)
		print_json(JSON_COUNTS(json_with_name(json_object(), "name", path),
				       {"data_bytes", share.total}, {"store_bytes", fetched},
				       {"duration_ms", duration / CK_MILLISECOND}));
	cli_summary(cli, "warmed %s: %s, of which %s from the store in %s", path,
		    format_size(share.total).text, format_size(fetched).text,
		    format_duration(duration).text);
	return true;
}

/* *warmed is the seal time of the checkpoint that was fetched last. */
static bool warm_newest(struct cli *cli, const char *directory, int64_t *warmed, GError **error)
{
	if (!ck_log_refresh(cli->repo->data.log, 0, error))
		return false;

	g_autofree char *path = ck_history_latest(cli->repo, directory, true, error);
	g_autoptr(ck_entry) entry = path ? ck_history_find(cli->repo, path, error) : NULL;
	if (!entry)
		return false;
	if (entry->directory.seal.time == *warmed)
		return true;

	g_autoptr(GError) failure = NULL;
	bool done = warm(cli, path, entry, &failure);
	/* What does not fit would not fit next time either. */
	if (done || ck_error_is(failure, ENOSPC))
		*warmed = entry->directory.seal.time;
	ck_log_save(cli->repo->data.log);
	return done || ck_fail_with(error, failure);
}

/* A standby outlives outages, and says each complaint once. */
static bool follow(struct cli *cli, GError **error)
{
	g_autofree char *directory = cli_resolve(cli, cli->args[0], error);
	g_autofree char *complaint = NULL;
	int64_t warmed = 0;

	if (!directory)
		return false;
	for (int64_t pause = 0; meter_pause(cli, pause); pause = FOLLOW_INTERVAL) {
		g_autoptr(GError) failure = NULL;
		if (!warm_newest(cli, directory, &warmed, &failure) &&
		    !ck_error_is(failure, ECANCELED) && g_strcmp0(complaint, failure->message) != 0)
			print_error(failure);
		g_free(complaint);
		complaint = g_strdup(failure ? failure->message : NULL);
		if (!print_flush(error))
			return false;
	}
	return true;
}

static bool run_warm(struct cli *cli, GError **error)
{
	if (cli->options.follow)
		return follow(cli, error);

	g_autofree char *path = NULL;
	g_autoptr(ck_entry) entry = cli_find(cli, cli->args[0], &path, error);
	return entry && warm(cli, path, entry, error);
}

static bool run_clear(struct cli *cli, GError **error)
{
	g_autofree char *top = cli_resolve(cli, NULL, error);
	uint64_t freed = 0;

	if (!top || !ck_cache_clear(cli->repo->data.cache, &freed, error))
		return false;
	/* So that the next save reads every file, and thereby fills the cache again. */
	ck_stat_cache_clear(cli->repo->kv);
	if (cli->options.json)
		print_json(JSON_COUNTS(json_object(), {"freed_bytes", freed}));
	cli_summary(cli, "freed %s", format_size(freed).text);
	return true;
}

const struct command command_cache_status = {
	.name = "cache status",
	.synopsis = "[NAME]",
	.summary = "show the cache's directories, and how much of a checkpoint they hold",
	.description = "Shows the state and size of each cache directory, which all repositories "
		       "share. With NAME, it adds how much of that each one holds. Holes do not "
		       "count, and the cached bytes are not read to be verified.",
	.examples = "ckptfs cache status orders/@latest",
	.options = "sealed-only",
	.most_args = 1,
	.run = run_status,
};

const struct command command_cache_warm = {
	.name = "cache warm",
	.synopsis = "NAME\n"
		    "--follow DIR",
	.summary = "fetch a checkpoint into the cache",
	.description =
		"Afterwards NAME can be restored or read through a mount at the speed of the local "
		"disks, and with --offline. It fails if the cache cannot keep all of it.\n"
		"With --follow it keeps a standby host ready: each second it looks for a newer "
		"checkpoint in DIR and fetches that, until it gets SIGINT or SIGTERM. It waits out "
		"a store that is down.",
	.examples = "ckptfs cache warm orders/@latest\n"
		    "ckptfs cache warm --follow orders",
	.options = "follow sealed-only",
	.least_args = 1,
	.most_args = 1,
	.run = run_warm,
};

const struct command command_cache_clear = {
	.name = "cache clear",
	.summary = "remove this repository's data from the cache",
	.description = "Frees the space that this repository's chunks take in every cache "
		       "directory. It is safe while other commands and mounts are running.",
	.examples = "ckptfs cache clear",
	.run = run_clear,
};
