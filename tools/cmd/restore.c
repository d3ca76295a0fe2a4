#include "core/ops/restore.h"
#include "core/util/clock.h"
#include "tools/commands.h"
#include "tools/meter.h"

static void warn_of_loss(uint64_t count, const char *noun, const char *fate)
{
	if (count)
		print_warning("%s %s", format_count(count, noun).text, fate);
}

static void warn_of_losses(const struct ck_losses *losses)
{
	warn_of_loss(losses->owners, "file", "could not be given to the saved owner or group");
	warn_of_loss(losses->modes, "mode or time stamp", "could not be set");
	warn_of_loss(losses->xattrs, "extended attribute", "could not be set");
	warn_of_loss(losses->links, "hard link", "had to be restored as a copy");
	warn_of_loss(losses->devices, "device file", "could not be created");
}

static void print_report(struct cli *cli, const char *path, const ck_entry *entry,
			 const struct ck_restore_report *report, int64_t duration)
{
	struct ck_totals totals = ck_entry_totals(entry);
	struct ck_read_counters read = ck_reader_counters(cli->repo->reader);

	warn_of_losses(&report->losses);
	if (cli->options.json)
		print_json(JSON_COUNTS(
			json_with_name(json_object(), "name", path), {"files", totals.files},
			{"full_bytes", totals.bytes}, {"written_bytes", report->bytes_written},
			{"cache_bytes", read.from_cache}, {"store_bytes", read.from_store},
			{"removed", report->removed}, {"duration_ms", duration / CK_MILLISECOND}));
	cli_summary(cli, "restored %s: %s, %s; %s from the cache, %s from the store in %s", path,
		    format_count(totals.files, "file").text, format_size(totals.bytes).text,
		    format_size(read.from_cache).text, format_size(read.from_store).text,
		    format_duration(duration).text);
}

static bool run(struct cli *cli, GError **error)
{
	if (cli->options.update && cli->options.overwrite)
		return usage_fail(error, "give --update or --overwrite, not both");

	g_autofree char *path = NULL;
	g_autoptr(ck_entry) entry = cli_find(cli, cli->args[0], &path, error);
	if (!entry)
		return false;

	struct ck_restore_options options = {
		.path = path,
		.destination = cli->args[1],
		.update = cli->options.update,
		.overwrite = cli->options.overwrite,
		.sync = cli->options.sync,
		.cache_directories = (const char *const *)cli->options.cache_dirs,
		.progress = &cli->progress,
	};
	struct ck_restore_report report = {0};
	meter_start(cli, "restoring");
	bool restored = ck_restore(cli->repo, entry, &options, &report, error);
	int64_t duration = meter_stop(cli);
	if (restored)
		print_report(cli, path, entry, &report, duration);
	return restored;
}

const struct command command_restore = {
	.name = "restore",
	.synopsis = "NAME[/PATH] DEST",
	.summary = "write a checkpoint, or a part of it, to local disk",
	.description =
		"DEST must not exist, or be an empty directory, and appears whole or not at all. A "
		"single file goes into DEST if that is a directory. What the cache holds is not "
		"fetched. Owners are restored as far as this user may give files away.\n"
		"--overwrite builds a new copy beside DEST and swaps the two in one step. --update "
		"works in place: it compares contents, writes only the parts that differ, and "
		"REMOVES what the checkpoint lacks. An interrupted update is finished by running "
		"it again.",
	.examples = "ckptfs restore orders/@latest /var/lib/orders\n"
		    "ckptfs restore orders/chk-1/CURRENT .\n"
		    "ckptfs restore --update --sync orders/@latest /var/lib/orders",
	.options = "update overwrite sync sealed-only",
	.least_args = 2,
	.most_args = 2,
	.run = run,
};
