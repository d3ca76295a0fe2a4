#include "tools/commands.h"
#include "tools/meter.h"

static const char *state_of(const struct ck_plan_status *plan)
{
	if (plan->finished_at)
		return "finished";
	return plan->groups_done ? "started" : "pending";
}

static json_t *plan_json(const struct ck_plan_status *plan)
{
	json_t *object = json_pack("{ss so so}", "state", state_of(plan), "scheduled_at",
				   json_time(plan->scheduled_at), "finished_at",
				   json_time(plan->finished_at));

	return JSON_COUNTS(object, {"id", plan->id}, {"groups", plan->groups},
			   {"groups_done", plan->groups_done}, {"packs", plan->packs},
			   {"bytes", plan->bytes}, {"gain_bytes", plan->gain});
}

static void list_plans(struct cli *cli)
{
	g_autoptr(GArray) plans = ck_compact_plans(cli->repo);
	g_autoptr(table) rows =
		table_new(">PLAN\tSTATE\tSCHEDULED\t>GROUPS\t>DONE\t>PACKS\t>SIZE\t>GAIN");
	size_t printed = 0;

	for (size_t i = 0; i < plans->len; i++) {
		const struct ck_plan_status *plan = &g_array_index(plans, struct ck_plan_status, i);

		if (cli->options.json)
			print_json_element(&printed, plan_json(plan));
		table_add(rows, format_number(plan->id).text, state_of(plan),
			  format_time(plan->scheduled_at).text, format_number(plan->groups).text,
			  format_number(plan->groups_done).text, format_number(plan->packs).text,
			  format_size(plan->bytes).text, format_size(plan->gain).text, NULL);
	}
	if (cli->options.json)
		print_json_end(printed);
	else if (plans->len)
		table_print(rows);
	else
		cli_summary(cli, "no plans");
}

static json_t *report_json(const struct ck_compact_report *report)
{
	return JSON_COUNTS(
		json_object(), {"plans_scheduled", report->plans_scheduled},
		{"plans_executed", report->plans_executed}, {"packs_read", report->packs_read},
		{"bytes_read", report->bytes_read}, {"packs_written", report->packs_written},
		{"bytes_written", report->bytes_written}, {"packs_retired", report->packs_retired},
		{"bytes_retired", report->bytes_retired},
		{"objects_deleted", report->objects_deleted},
		{"bytes_deleted", report->bytes_deleted},
		{"bytes_in_grace", report->bytes_in_grace},
		{"trash_expired", report->trash_expired}, {"holds_expired", report->holds_expired});
}

static void summarise(struct cli *cli, const struct ck_compact_report *report, int64_t elapsed)
{
	struct label read = format_size(report->bytes_read),
		     written = format_size(report->bytes_written);

	if (cli->options.dry_run) {
		cli_summary(cli, "would read %s, write %s and retire %s", read.text, written.text,
			    format_size(report->bytes_retired).text);
		return;
	}
	if (cli->options.schedule_only)
		cli_summary(cli, "scheduled %s",
			    format_count(report->plans_scheduled, "plan").text);
	else
		cli_summary(cli, "executed %s in %s: read %s, wrote %s, deleted %s",
			    format_count(report->plans_executed, "plan").text,
			    format_duration(elapsed).text, read.text, written.text,
			    format_size(report->bytes_deleted).text);
	if (report->trash_expired)
		cli_summary(cli, "%s left the trash",
			    format_count(report->trash_expired, "checkpoint").text);
	if (report->bytes_in_grace)
		cli_summary(cli, "%s more will be deleted by a run after the grace period",
			    format_size(report->bytes_in_grace).text);
}

static bool compact_once(struct cli *cli, GError **error)
{
	struct ck_compact_options options = cli_compact_options(cli);
	struct ck_compact_report report = {0};

	meter_start(cli, "compacting");
	bool done = ck_compact(cli->repo, &options, &report, error);
	int64_t elapsed = meter_stop(cli);

	if (!done)
		return false;
	if (cli->options.json)
		print_json(report_json(&report));
	summarise(cli, &report, elapsed);
	return true;
}

/* A round that fails is tried again after the interval. A signal is how a service ends well. */
static bool serve(struct cli *cli, GError **error)
{
	do {
		g_autoptr(GError) failure = NULL;
		bool done = ck_log_refresh(cli->repo->data.log, 0, &failure) &&
			    compact_once(cli, &failure);

		if (!done && !meter_signal())
			print_error(failure);
		if (!print_flush(error))
			return false;
	} while (meter_pause(cli, cli->options.interval));
	return true;
}

static bool run(struct cli *cli, GError **error)
{
	const struct options *options = &cli->options;

	if (options->schedule_only + options->execute_only + options->list > 1)
		return usage_fail(error,
				  "give only one of --schedule-only, --execute-only and --list");
	if (options->service && (options->list || options->dry_run))
		return usage_fail(error, "--service goes with neither --list nor --dry-run");
	if (options->service && !options->interval)
		return usage_fail(error, "--interval must be above 0");

	g_autofree char *path = cli_resolve(cli, cli->args[0], error);
	if (!path)
		return false;
	if (cli->args[0] && !cli->mount_point)
		return usage_fail(error, "%s is not in a mount: name a repository with --repo",
				  cli->args[0]);
	if (!options->list)
		return options->service ? serve(cli, error) : compact_once(cli, error);
	list_plans(cli);
	return true;
}

const struct command command_compact = {
	.name = "compact",
	.synopsis = "[MOUNT]",
	.summary = "free the space of what was deleted",
	.description =
		"Executes the pending plans, then makes and executes one for the rest. That drops "
		"dead chunks, merges small packs and flattens old delta chains. It also empties "
		"the trash of what has expired, and removes what unfinished writes left behind.\n"
		"It is safe at any time: beside writers, readers and other compactions, and when "
		"it is killed.",
	.examples = "ckptfs compact\n"
		    "ckptfs compact --keep-deleted 0s --grace 0s\n"
		    "ckptfs compact --service --interval 10m",
	.options =
		"schedule-only execute-only list dry-run order tasks max-memory service interval "
		"keep-deleted grace keep-unfinished uploads",
	.most_args = 1,
	.run = run,
};
