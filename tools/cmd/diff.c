#include "core/ops/diff.h"
#include "tools/commands.h"

static const struct {
	char mark;
	const char *name;
} differences[] = {
	[CK_ADDED] = {'+', "added"},
	[CK_REMOVED] = {'-', "removed"},
	[CK_MODIFIED] = {'M', "modified"},
	[CK_METADATA_ONLY] = {'m', "metadata"},
};

struct tally {
	bool json;
	size_t printed;
	size_t counts[G_N_ELEMENTS(differences)];
};

static bool show(enum ck_difference difference, const char *path, const ck_entry *entry,
		 void *context, GError **error)
{
	struct tally *tally = context;
	bool is_directory = S_ISDIR(entry->mode);

	tally->counts[difference]++;
	if (tally->json) {
		json_t *object =
			json_pack("{ss sb so}", "change", differences[difference].name, "directory",
				  is_directory, "size", json_count(ck_entry_totals(entry).bytes));

		print_json_element(&tally->printed, json_with_name(object, "name", path));
	} else {
		print_line("%c %s%s", differences[difference].mark, path, is_directory ? "/" : "");
	}
	return !ferror(stdout) || print_flush(error);
}

static bool run(struct cli *cli, GError **error)
{
	g_autoptr(ck_entry) older = cli_find(cli, cli->args[0], NULL, error);
	g_autoptr(ck_entry) newer = older ? cli_find(cli, cli->args[1], NULL, error) : NULL;
	struct tally tally = {.json = cli->options.json};

	if (!newer || !ck_diff(cli->repo->tree, older, newer, show, &tally, error))
		return false;
	if (tally.json)
		print_json_end(tally.printed);
	cli_summary(cli, "%zu added, %zu removed, %zu modified, %zu with only new metadata",
		    tally.counts[CK_ADDED], tally.counts[CK_REMOVED], tally.counts[CK_MODIFIED],
		    tally.counts[CK_METADATA_ONLY]);
	return true;
}

const struct command command_diff = {
	.name = "diff",
	.synopsis = "A B",
	.summary = "show what changed between two checkpoints",
	.description =
		"Names what B adds (+), lacks (-), and holds with other content (M) or only "
		"other metadata (m). It compares what is recorded and fetches no file, so a file "
		"that was rewritten in place through a mount may be marked M though its bytes "
		"are the same.",
	.examples = "ckptfs diff orders/chk-1 orders/@latest",
	.options = "sealed-only",
	.least_args = 2,
	.most_args = 2,
	.run = run,
};
