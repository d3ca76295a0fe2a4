#include "core/ops/copy.h"
#include "core/util/clock.h"
#include "tools/commands.h"
#include "tools/meter.h"

static void print_report(struct cli *cli, ck_repo *to, const struct ck_copy_report *report,
			 int64_t duration)
{
	uint64_t sent = ck_store_counters(to->data.store).bytes_sent;

	if (cli->options.json)
		print_json(JSON_COUNTS(json_object(), {"copied", report->copied},
				       {"present", report->present}, {"files", report->files},
				       {"full_bytes", report->bytes}, {"uploaded_bytes", sent},
				       {"duration_ms", duration / CK_MILLISECOND}));
	cli_summary(cli, "copied %s (%s there already), %s; uploaded %s in %s",
		    format_count(report->copied, "checkpoint").text,
		    format_number(report->present).text, format_size(report->bytes).text,
		    format_size(sent).text, format_duration(duration).text);
}

static bool run(struct cli *cli, GError **error)
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

	if (!cli->options.to)
		return usage_fail(error, "no destination given: use --to REPO");
	for (char **name = cli->args; *name; name++) {
		char *path;
		g_autoptr(ck_entry) entry = cli_find(cli, *name, &path, error);
		if (!entry)
			return false;
		g_ptr_array_add(paths, path);
	}

	g_autoptr(ck_repo) to = cli_open_destination(cli, error);
	if (!to)
		return ck_fail_within(error, "--to: ");

	struct ck_copy_report report = {0};
	bool done = true;
	meter_start(cli, "copying");
	for (unsigned i = 0; done && i < paths->len; i++)
		done = ck_copy(cli->repo, to, paths->pdata[i], &cli->progress, &report, error);
	int64_t duration = meter_stop(cli);
	if (done)
		print_report(cli, to, &report, duration);
	return done;
}

const struct command command_copy = {
	.name = "copy",
	.synopsis = "NAME... --to REPO",
	.summary = "copy checkpoints to another repository",
	.description =
		"Copies each checkpoint NAME, or every checkpoint beneath the directory NAME, to "
		"the same name in REPO, which `ckptfs init` has made. The two may differ in store "
		"and in encryption. Only what REPO lacks is sent, and times and durations are "
		"kept. "
		"Checkpoints that are there already are passed over, so running it again resumes "
		"or catches up.\n"
		"With a Flink checkpoint goes its job's `shared` directory. Other directories that "
		"are not sealed stay behind.",
	.examples = "ckptfs copy orders/@latest --to s3://backup/prod\n"
		    "ckptfs copy / --to /srv/ckpt --to-key-file ~/ckpt.key",
	.options = "to to-password-file to-key-file no-deltas uploads sealed-only",
	.least_args = 1,
	.most_args = ANY_NUMBER,
	.run = run,
};
