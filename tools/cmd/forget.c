#include "tools/commands.h"

/* Nothing is forgotten until every name has been checked. */
struct verdicts {
	GHashTable *doomed; /* the paths of `changes` */
	GArray *changes;    /* struct ck_change */
	table *rows;
	json_t *kept;
};

static void clear_verdicts(struct verdicts *verdicts)
{
	g_hash_table_unref(verdicts->doomed);
	g_array_unref(verdicts->changes);
	table_free(verdicts->rows);
	json_decref(verdicts->kept);
}

static void doom(struct verdicts *verdicts, const char *path, const ck_entry *entry)
{
	if (g_hash_table_contains(verdicts->doomed, path))
		return;

	struct ck_change change = {
		.kind = CK_FORGET,
		.path = g_strdup(path),
		.sealed_at = entry->directory.seal.time,
	};
	g_hash_table_add(verdicts->doomed, (char *)change.path);
	g_array_append_val(verdicts->changes, change);
	table_add(verdicts->rows, "forget", path, format_time(change.sealed_at).text, "", NULL);
}

static bool judge_name(struct cli *cli, const char *name, struct verdicts *verdicts, GError **error)
{
	g_autofree char *path = NULL;
	g_autoptr(ck_entry) entry = cli_find(cli, name, &path, error);

	if (!entry)
		return false;
	if (!ck_entry_is_checkpoint(entry))
		return ck_fail(error, EINVAL, "%s is not a checkpoint: %s", name,
			       entry->directory.totals.checkpoints
				       ? "name those in it, or give a policy such as --keep-last 5"
				       : "seal it first, or remove it through a mount");
	if (entry->directory.seal.pinned)
		return ck_fail(error, EPERM, "%s is pinned: `ckptfs unpin` it first", path);
	doom(verdicts, path, entry);
	return true;
}

static bool judge_directory(struct cli *cli, const char *name, struct verdicts *verdicts,
			    GError **error)
{
	g_autofree char *path = cli_resolve(cli, name, error);
	g_autoptr(GPtrArray) history = path ? ck_history_list(cli->repo, path, NULL, error) : NULL;

	if (!history)
		return false;

	g_autofree const char **rules = ck_policy_apply(&cli->options.policy, history);
	for (size_t i = 0; i < history->len; i++) {
		const struct ck_checkpoint *checkpoint = history->pdata[i];
		const struct ck_seal *seal = &checkpoint->entry->directory.seal;

		if (g_str_equal(checkpoint->path, path))
			return usage_fail(
				error, "%s is a checkpoint: a policy needs the directory above it",
				path);
		if (!rules[i]) {
			doom(verdicts, checkpoint->path, checkpoint->entry);
			continue;
		}
		table_add(verdicts->rows, "keep", checkpoint->path, format_time(seal->time).text,
			  rules[i], NULL);
		json_array_append_new(verdicts->kept,
				      json_with_name(json_pack("{ss}", "rule", rules[i]), "name",
						     checkpoint->path));
	}
	return true;
}

/* Even "--keep-last 0" counts, so that a policy's directory is never taken for a checkpoint. */
static bool has_policy(const struct cli *cli)
{
	g_autoptr(GPtrArray) specs = command_options(cli->command);

	for (size_t i = 0; i < specs->len; i++) {
		const struct option_spec *spec = specs->pdata[i];

		if (g_str_has_prefix(spec->name, "keep-") &&
		    options_origin(&cli->options, spec->name) == FROM_FLAG)
			return true;
	}
	return false;
}

/* Queues them all before waiting, so that they share commits. */
static bool forget_all(ck_txn *txn, GArray *changes, GError **error)
{
	g_autoptr(GPtrArray) tickets =
		g_ptr_array_new_with_free_func((GDestroyNotify)ck_ticket_free);

	for (size_t i = 0; i < changes->len; i++) {
		ck_ticket *ticket =
			ck_txn_submit(txn, &g_array_index(changes, struct ck_change, i), error);

		if (!ticket)
			return false;
		g_ptr_array_add(tickets, ticket);
	}
	for (size_t i = 0; i < tickets->len; i++)
		if (!ck_ticket_wait(tickets->pdata[i], -1, error))
			return false;
	return true;
}

static json_t *to_json(const struct verdicts *verdicts)
{
	json_t *forgotten = json_array();

	for (size_t i = 0; i < verdicts->changes->len; i++) {
		const char *path = g_array_index(verdicts->changes, struct ck_change, i).path;

		json_array_append_new(forgotten, json_with_name(json_object(), "name", path));
	}
	return json_pack("{so sO}", "forgotten", forgotten, "kept", verdicts->kept);
}

static void report_space(struct cli *cli, const char *count, json_t *result)
{
	g_autoptr(GError) error = NULL;
	struct ck_space space;

	if (!ck_space_measure(cli->repo, &space, &error)) {
		cli_summary(cli, "forgot %s", count);
		print_warning("cannot tell how much awaits compaction: %s", error->message);
		return;
	}
	json_object_set_new(result, "trash_bytes", json_count(space.trash));
	json_object_set_new(result, "dead_bytes", json_count(space.dead));
	cli_summary(cli, "forgot %s; %s awaits compaction (%s of it in the trash)", count,
		    format_size(space.trash + space.dead).text, format_size(space.trash).text);
}

static void report(struct cli *cli, const struct verdicts *verdicts)
{
	json_auto_t *result = to_json(verdicts);
	struct label count = format_count(verdicts->changes->len, "checkpoint");

	if (!cli->options.json && (!cli->options.quiet || cli->options.dry_run))
		table_print(verdicts->rows);
	if (cli->options.dry_run)
		cli_summary(cli, "would forget %s", count.text);
	/* Measuring walks every tree, which is not worth doing for nobody. */
	else if (cli->options.json || !cli->options.quiet)
		report_space(cli, count.text, result);
	if (cli->options.json)
		print_json(json_incref(result));
}

static bool run(struct cli *cli, GError **error)
{
	__attribute__((cleanup(clear_verdicts))) struct verdicts verdicts = {
		.doomed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.changes = g_array_new(false, false, sizeof(struct ck_change)),
		.rows = table_new("\t\t\t"),
		.kept = json_array(),
	};
	bool by_policy = has_policy(cli);

	if (by_policy && ck_policy_is_empty(&cli->options.policy))
		return usage_fail(
			error, "this policy keeps nothing: to delete every checkpoint, name them");
	for (char **name = cli->args; *name; name++)
		if (!(by_policy ? judge_directory : judge_name)(cli, *name, &verdicts, error))
			return false;
	if (!cli->options.dry_run && !forget_all(cli->repo->txn, verdicts.changes, error))
		return false;
	report(cli, &verdicts);
	return true;
}

const struct command command_forget = {
	.name = "forget",
	.synopsis = "NAME...\n"
		    "DIR... --keep-RULE N...",
	.summary = "delete checkpoints, by name or by a retention policy",
	.description =
		"Moves checkpoints to the trash, from which `ckptfs undelete` brings them back "
		"for 24 hours. After that, compaction frees their space.\n"
		"A policy applies to each directory at or beneath DIR by itself, and keeps what "
		"any of its rules keeps. It never touches what is pinned, partial or not sealed, "
		"nor the checkpoints of a Flink job. Periods are in local time.",
	.examples = "ckptfs forget orders/chk-1 orders/chk-2\n"
		    "ckptfs forget orders --keep-last 5 --keep-daily 7 --dry-run\n"
		    "ckptfs forget / --keep-within 30d",
	.options =
		"keep-last keep-within keep-hourly keep-daily keep-weekly keep-monthly keep-yearly "
		"dry-run",
	.least_args = 1,
	.most_args = ANY_NUMBER,
	.run = run,
};
