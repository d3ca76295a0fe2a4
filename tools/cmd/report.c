#include "tools/commands.h"
#include "tools/page.h"

static bool write_file(const char *path, const char *text, GError **error)
{
	FILE *file = fopen(path, "we");
	bool written = file && fputs(text, file) >= 0;

	return (file && fclose(file) == 0 && written) ||
	       ck_fail_errno(error, "cannot write %s", path);
}

static bool run(struct cli *cli, GError **error)
{
	const char *output = cli->options.output ?: "-";
	bool to_file = !g_str_equal(output, "-");

	if (cli->options.json)
		return usage_fail(error, "the report is HTML: for JSON, use `ckptfs list --json`");
	if (!cli->options.output && is_terminal(stdout))
		return usage_fail(error, "give a file for the page, as in -o report.html");

	g_autofree char *path = cli_resolve(cli, cli->args[0], error);
	g_autoptr(GPtrArray) checkpoints =
		path ? ck_history_list(cli->repo, path, NULL, error) : NULL;
	if (!checkpoints)
		return false;

	g_autoptr(GArray) plans = ck_compact_plans(cli->repo);
	struct page page = {
		.location = ck_store_location(cli->repo->data.store),
		.directory = path,
		.time = ck_log_head(cli->repo->data.log).confirmed_at,
		.checkpoints = checkpoints,
		.plans = plans,
	};
	if (!ck_space_measure(cli->repo, &page.space, error))
		return false;

	g_autofree char *html = page_render(&page);
	if (!to_file) {
		fputs(html, stdout);
		return true;
	}
	if (!write_file(output, html, error))
		return false;
	cli_summary(cli, "wrote %s, with %s", output,
		    format_count(checkpoints->len, "checkpoint").text);
	return true;
}

const struct command command_report = {
	.name = "report",
	.synopsis = "[DIR] -o FILE",
	.summary = "draw the history as an HTML page",
	.description =
		"Writes one page that needs no script and no network. It charts and lists the "
		"checkpoints beneath DIR, and shows what the whole repository's space is used "
		"for and which compactions are pending.",
	.examples = "ckptfs report orders -o orders.html",
	.options = "output",
	.most_args = 1,
	.run = run,
};
