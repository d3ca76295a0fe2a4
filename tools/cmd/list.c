#include "tools/checkpoints.h"
#include "tools/commands.h"

static void print_as_json(GPtrArray *checkpoints, bool deleted)
{
	size_t printed = 0;

	for (size_t i = 0; i < checkpoints->len; i++) {
		const struct ck_checkpoint *checkpoint = checkpoints->pdata[i];
		json_t *object = checkpoint_json(checkpoint);

		if (deleted) {
			json_object_set_new(object, "state", json_string("deleted"));
			json_object_set_new(object, "deleted_at",
					    json_time(ck_trash_time(checkpoint->entry)));
			json_with_name(object, "id", checkpoint->entry->name);
		}
		print_json_element(&printed, object);
	}
	print_json_end(printed);
}

static void print_history(GPtrArray *checkpoints)
{
	g_autoptr(table) rows =
		table_new("NAME\tSTATE\tSEALED\t>DURATION\t>FILES\t>FULL SIZE\t>UPLOADED");

	for (size_t i = 0; i < checkpoints->len; i++) {
		const struct ck_checkpoint *checkpoint = checkpoints->pdata[i];
		const struct ck_seal *seal = &checkpoint->entry->directory.seal;

		table_add(rows, checkpoint->path, checkpoint_state(seal),
			  format_time(seal->time).text, format_duration(seal->duration).text,
			  format_number(seal->files).text, format_size(seal->bytes).text,
			  format_size(seal->uploaded).text, NULL);
	}
	table_print(rows);
}

static void print_trash(GPtrArray *checkpoints)
{
	g_autoptr(table) rows = table_new("NAME\tSEALED\tDELETED\t>FILES\t>FULL SIZE\tID");

	for (size_t i = 0; i < checkpoints->len; i++) {
		const struct ck_checkpoint *checkpoint = checkpoints->pdata[i];
		const struct ck_seal *seal = &checkpoint->entry->directory.seal;

		table_add(rows, checkpoint->path, format_time(seal->time).text,
			  format_time(ck_trash_time(checkpoint->entry)).text,
			  format_number(seal->files).text, format_size(seal->bytes).text,
			  checkpoint->entry->name, NULL);
	}
	table_print(rows);
}

static void print_unsealed(GPtrArray *directories)
{
	for (size_t i = 0; i < directories->len; i++) {
		const struct ck_checkpoint *directory = directories->pdata[i];
		struct ck_totals totals = directory->entry->directory.totals;

		fputs(i ? "" : "\nNot sealed:\n", stdout);
		print_line("  %s (%s, %s)", directory->path,
			   format_count(totals.files, "file").text, format_size(totals.bytes).text);
	}
}

static bool run(struct cli *cli, GError **error)
{
	g_autofree char *path = cli_resolve(cli, cli->args[0], error);
	g_autoptr(GPtrArray) unsealed = NULL;
	g_autoptr(GPtrArray) checkpoints = NULL;
	bool deleted = cli->options.deleted;

	if (path)
		checkpoints = deleted ? ck_history_trash(cli->repo, path, error)
				      : ck_history_list(cli->repo, path, &unsealed, error);
	if (!checkpoints)
		return false;
	if (cli->options.json)
		print_as_json(checkpoints, deleted);
	else if (!checkpoints->len)
		cli_summary(cli, "no %scheckpoints", deleted ? "deleted " : "");
	else if (deleted)
		print_trash(checkpoints);
	else
		print_history(checkpoints);
	if (unsealed && !cli->options.json)
		print_unsealed(unsealed);
	return true;
}

const struct command command_list = {
	.name = "list",
	.synopsis = "[DIR]",
	.summary = "show the history of checkpoints",
	.description =
		"Lists every checkpoint beneath DIR, oldest first. UPLOADED is every byte that "
		"was sent to the store for it. Directories that are not sealed are named under "
		"the table.",
	.examples = "ckptfs list orders\n"
		    "ckptfs list --deleted\n"
		    "ckptfs list --json",
	.options = "deleted",
	.most_args = 1,
	.run = run,
};
