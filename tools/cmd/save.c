#include "core/ops/save.h"
#include "core/ops/warm.h"
#include "tools/checkpoints.h"
#include "tools/commands.h"
#include "tools/meter.h"

static void print_path(const char *path, uint64_t size, void *unused)
{
	flockfile(stdout);
	print_name(path);
	funlockfile(stdout);
}

static mode_t mode_for_new_files(void)
{
	mode_t mask = umask(0);

	umask(mask);
	return DEFFILEMODE & ~mask;
}

/* Sets the source, and returns the checkpoint's name as it was typed. */
static const char *choose_source(struct cli *cli, struct ck_save_options *options, GError **error)
{
	if (cli->options.as && cli->args_before_dashes == 1) {
		options->command = (const char *const *)cli->args + 1;
		return cli->args[0];
	}
	if (cli->arg_count != 2) {
		usage_fail(error, "save takes SRC NAME, or --as FILE NAME -- COMMAND");
		return NULL;
	}
	options->path = g_str_equal(cli->args[0], "-") ? NULL : cli->args[0];
	return cli->args[1];
}

static void print_report(struct cli *cli, char *name, const struct ck_save_report *report)
{
	const struct ck_seal *seal = &report->seal;

	if (cli->options.json) {
		ck_entry sealed = {.directory.seal = *seal};
		json_t *object = cli->options.dry_run
					 ? json_with_name(json_object(), "name", name)
					 : checkpoint_json(&(struct ck_checkpoint){name, &sealed});
		print_json(JSON_COUNTS(
			object, {"files", report->files}, {"full_bytes", report->bytes},
			{"files_read", report->files_read}, {"bytes_read", report->bytes_read}));
	} else if (cli->options.dry_run) {
		cli_summary(cli, "would save %s: %s, %s; would read %s, %s", name,
			    format_count(report->files, "file").text,
			    format_size(report->bytes).text,
			    format_count(report->files_read, "file").text,
			    format_size(report->bytes_read).text);
	} else {
		cli_summary(cli, "saved %s: %s, %s; read %s, uploaded %s in %s", name,
			    format_count(report->files, "file").text,
			    format_size(report->bytes).text, format_size(report->bytes_read).text,
			    format_size(seal->uploaded).text, format_duration(seal->duration).text);
	}
}

/* The checkpoint is safe by now, so nothing here fails the command. */
static void look_after(struct cli *cli, const char *name)
{
	g_autoptr(GError) error = NULL;

	ck_warm_favour(cli->repo, name);
	if (cli->options.compaction != COMPACTION_OFF &&
	    !ck_compact_schedule_if_due(cli->repo, cli->options.compact_every, &cli->progress,
					&error) &&
	    !ck_error_is(error, ECANCELED))
		print_warning("no compaction was planned: %s", error->message);
}

static bool run(struct cli *cli, GError **error)
{
	const struct options *given = &cli->options;
	struct ck_save_options options = {
		.file_name = given->as,
		.stream_mode = mode_for_new_files(),
		.excludes = (const char *const *)given->excludes,
		.reread = given->reread,
		.dry_run = given->dry_run,
		.reading = given->dry_run && !given->json && !given->quiet ? print_path : NULL,
		.progress = &cli->progress,
	};
	const char *typed = choose_source(cli, &options, error);
	g_autofree char *name = typed ? cli_resolve(cli, typed, error) : NULL;
	struct ck_save_report report;

	if (!name)
		return false;
	if (cli->repo->offline && !given->dry_run)
		return ck_fail(error, EROFS, "nothing can be saved offline");
	options.name = name;
	options.cache_directories = (const char *const *)given->cache_dirs;

	meter_start(cli, "saving");
	bool saved = ck_save(cli->repo, &options, &report, error);
	meter_stop(cli);
	if (!saved)
		return false;
	print_report(cli, name, &report);
	if (!given->dry_run)
		look_after(cli, name);
	return true;
}

const struct command command_save = {
	.name = "save",
	.synopsis = "SRC NAME\n"
		    "--as FILE - NAME\n"
		    "--as FILE NAME -- COMMAND...",
	.summary = "make a checkpoint of a directory, a file or a stream",
	.description =
		"The contents of the directory SRC, or the one file SRC, become the checkpoint "
		"NAME, whole or not at all. NAME must not exist. Only what the repository lacks is "
		"uploaded, and files that provably have not changed are not even read. Modes, "
		"owners, times, links, holes and extended attributes are kept. A file that keeps "
		"changing while it is read, or vanishes, fails the save.\n"
		"With --as, the checkpoint holds one file: the standard input, or the output of "
		"COMMAND. Prefer COMMAND to a pipe, since then nothing is saved unless it exits "
		"0.\n"
		"An --exclude pattern is a shell glob. With a slash before its end it matches a "
		"path from the top of SRC, and otherwise a name at any depth. One that ends in a "
		"slash matches only directories, and ** matches across slashes. --dry-run lists "
		"the files that would be read.",
	.examples = "ckptfs save /var/lib/orders orders/chk-1\n"
		    "ckptfs save --exclude '*.log' --exclude /tmp/ ~/state jobs/a/chk-7\n"
		    "ckptfs save --as orders.sql dumps/monday -- pg_dump orders",
	.options = "as exclude dry-run reread no-deltas uploads compaction compact-every",
	.least_args = 2,
	.most_args = ANY_NUMBER,
	.run = run,
};
