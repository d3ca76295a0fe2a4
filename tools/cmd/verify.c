#include "core/ops/verify.h"
#include "tools/commands.h"
#include "tools/meter.h"

static json_t *to_json(const struct ck_verify_report *report)
{
	json_t *list = json_array();

	for (size_t i = 0; i < report->damage->len; i++) {
		const struct ck_damage *damage = report->damage->pdata[i];
		json_t *object = json_pack("{so sb}", "problem", json_text(damage->problem),
					   "in_trash", damage->in_trash);

		json_with_name(object, "checkpoint", damage->checkpoint);
		json_array_append_new(list, json_with_name(object, "path", damage->path));
	}
	return JSON_COUNTS(json_pack("{so}", "damage", list), {"checkpoints", report->checkpoints},
			   {"files", report->files}, {"packs", report->packs},
			   {"bytes_read", report->bytes_read},
			   {"chunks_healed", report->chunks_healed},
			   {"packs_retired", report->packs_retired});
}

static void print_damage(GPtrArray *list)
{
	const char *checkpoint = NULL;

	for (size_t i = 0; i < list->len; i++) {
		const struct ck_damage *damage = list->pdata[i];
		const char *where = damage->in_trash ? " (in the trash)" : "";

		if (damage->checkpoint && g_strcmp0(damage->checkpoint, checkpoint) != 0)
			print_line("damaged checkpoint %s%s", damage->checkpoint, where);
		checkpoint = damage->checkpoint;
		if (damage->path)
			print_line("%s%s: %s", checkpoint ? "  " : "", damage->path,
				   damage->problem);
		else
			print_line("%s", damage->problem);
	}
}

static bool verify(struct cli *cli, GError **error)
{
	g_autofree char *path = NULL;
	g_autoptr(ck_entry) entry = NULL;
	struct ck_verify_report report = {0};

	/* With no name nothing is looked up, since the top itself may be what needs repair. */
	if (cli->args[0] ? !(entry = cli_find(cli, cli->args[0], &path, error))
			 : !(path = cli_resolve(cli, NULL, error)))
		return false;

	struct ck_verify_options options = {
		.path = path,
		.read_share = cli->options.read_share,
		.repair = cli->options.repair,
		.progress = &cli->progress,
	};
	meter_start(cli, "verifying");
	bool finished = ck_verify(cli->repo, &options, &report, error);
	meter_stop(cli);

	g_autoptr(GPtrArray) damage = report.damage;
	if (!finished)
		return false;
	if (cli->options.json)
		print_json(to_json(&report));
	else
		print_damage(damage);
	if (options.repair)
		cli_summary(cli, "healed %s, retired %s",
			    format_count(report.chunks_healed, "chunk").text,
			    format_count(report.packs_retired, "pack").text);
	cli_summary(cli, "checked %s, %s and %s, and read %s of data%s",
		    format_count(report.checkpoints, "checkpoint").text,
		    format_count(report.files, "file").text,
		    format_count(report.packs, "pack").text, format_size(report.bytes_read).text,
		    damage->len ? "" : ": no damage");
	return !damage->len ||
	       ck_fail(error, EBADMSG, "the repository is damaged: %s",
		       options.repair ? "save the lost files again, or forget their checkpoints"
				      : "run `ckptfs verify --read-data --repair` on the host with "
					"the fullest cache");
}

static bool run(struct cli *cli, GError **error)
{
	if (cli->options.offline)
		return usage_fail(error, "verify checks the store, so it cannot work offline");

	bool sound = verify(cli, error);
	if (ck_error_is(*error, EBADMSG))
		cli->failure_status = EXIT_DAMAGE;
	return sound;
}

const struct command command_verify = {
	.name = "verify",
	.synopsis = "[NAME]",
	.summary = "check a repository for damage, and repair it",
	.description =
		"Checks that the store holds all that NAME needs, or all that the repository and "
		"its trash need. It names each checkpoint and file that damage reaches, and then "
		"exits with status 3.\n"
		"--repair heals what this host's cache still has, and makes the next save store "
		"again whatever is still missing.",
	.examples = "ckptfs verify\n"
		    "ckptfs verify --read-data=5%\n"
		    "ckptfs verify orders/@latest --read-data",
	.options = "read-data repair sealed-only",
	.most_args = 1,
	.run = run,
};
